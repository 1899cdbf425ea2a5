import json
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


@pytest.fixture
def open_folder():
    """A temporary folder that, unlike tmp_path, a database running as `nobody` can enter."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        with suppress(ConnectionError):
            self.server.respond(self)

    do_GET = do_POST = do_DELETE = handle_any

    def answer(self, status, body=None, *headers):
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def stub_server():
    """`stub_server(respond)` gives the URL of a server that calls `respond(request)`."""
    servers = []

    def start(respond):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
