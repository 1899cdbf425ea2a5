"""A thread server that does next to nothing, quickly, and knows how long it really took.

    python tests/scenarios/stub_server.py PORT [CERTIFICATE]

POST /stub merges its body into the options, and answers with what the server has seen.
"""

import asyncio
import itertools
import json
import ssl
import statistics
import sys
import time
from collections import Counter

import httptools
import uvloop

from threadproof.harness.script import Script

options = {
    "prefix": "",
    "cookie": None,  # demanded of every request, if set
    "peer": False,  # CRLF, no `end` event, and a stream that ends with its connection
    "keep": True,  # False: store no threads
    "fault": None,
    "missing": [],  # routes that answer 404
    "create_delay": 0,
    "serial": 0,  # seconds that each create takes, one at a time
}
threads, answers, seen, first_tokens = {}, {}, Counter(), []
streams = set()
free_at = 0.0


def event(name, data):
    text = f"event: {name}\ndata: {json.dumps(data)}\n\n"
    return (text.replace("\n", "\r\n") if options["peer"] else text).encode()


def message(kind, content, **more):
    return event("messages", [{"type": kind, "content": content, **more}, {}])


def matching(body):
    wanted = {} if options["fault"] == "drops-filter" else body.get("metadata", {})
    return (t for t in reversed(threads.values()) if wanted.items() <= t["metadata"].items())


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.parser = transport, httptools.HttpRequestParser(self)
        seen["connections"] += 1

    def data_received(self, data):
        self.arrived = time.perf_counter()
        self.parser.feed_data(data)

    def on_message_begin(self):
        self.body, self.cookie = b"", None

    def on_url(self, url):
        self.path = url.decode()

    def on_header(self, name, value):
        if name.lower() == b"cookie":
            self.cookie = value.decode()

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        body = json.loads(self.body or "{}")
        if self.path == "/stub":
            options.update(body)
            truth = statistics.median(first_tokens or [0]) * 1000
            return self.answer({**seen, "threads": len(threads), "first_token_ms": truth})
        if self.cookie != options["cookie"]:
            return self.answer({"detail": "who?"}, 401)
        if not self.path.startswith(options["prefix"]):
            return self.answer({}, 404)
        *before, route = self.path.removeprefix(options["prefix"]).split("/")
        method = self.parser.get_method()
        route = "delete" if method == b"DELETE" else route
        seen[route] += 1
        if route in options["missing"] or method == b"GET":
            return self.answer({}, 404)
        if route == "delete":
            return self.answer({}, 200 if threads.pop(self.path[-36:], None) else 404)
        return getattr(self, route, lambda *_: self.answer({}, 404))(body, before[-2:])

    def answer(self, content, status=200):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.write(b"HTTP/1.1 %d X\r\ncontent-length: %d\r\n\r\n%b" % (status, len(body), body))

    def write(self, data):
        if not self.transport.is_closing():
            self.transport.write(data)

    def threads(self, body, _):
        global free_at
        seen["creates"] += 1
        if options["keep"]:
            threads[body["thread_id"]] = body
        match options["fault"]:
            case "wrong-id":
                self.answer({**body, "thread_id": "another"})
            case "html":
                self.answer(b"<html>Welcome</html>")
            case "echoes-secret":
                self.answer(b"x" * 265 + self.cookie.encode(), 500)
            case "redirect":
                self.write(b"HTTP/1.1 307 X\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n")
            case "not-http":
                self.write(b"nonsense\r\n\r\n")
            case "hangs-up":
                self.transport.close()
            case "silent":
                pass
            case "endless":
                self.write(b"HTTP/1.1 200 X\r\n\r\n")
                self.flood()
            case _ if options["create_delay"] or options["serial"]:
                free_at = max(free_at, self.arrived) + options["serial"]
                wait = options["create_delay"] + free_at - self.arrived
                asyncio.get_running_loop().call_later(wait, self.answer, body)
            case _:
                self.answer(body)

    def flood(self):
        if not self.transport.is_closing():
            if self.transport.get_write_buffer_size() < 2**20:
                self.write(b" " * 2**20)
            asyncio.get_running_loop().call_later(0.001, self.flood)

    def guest(self, *_):
        self.answer({"token": "a-guest"})

    def search(self, body, _):
        offset = 0 if options["fault"] == "drops-offset" else body.get("offset", 0)
        self.answer(list(itertools.islice(matching(body), offset, offset + body.get("limit", 10))))

    def count(self, body, _):
        self.answer(sum(1 for _ in matching(body)))

    def history(self, _, path):
        answer = "an old one" if options["fault"] == "stale" else answers.get(path[-1])
        self.answer([{"values": {"messages": [{"type": "ai", "content": answer}]}}])

    def stream(self, body, path):
        task = asyncio.create_task(self.run(body["input"]["messages"][0]["content"], path[0]))
        streams.add(task)
        task.add_done_callback(streams.discard)
        seen["most_streams"] = max(seen["most_streams"], len(streams))

    async def run(self, text, thread):
        script, fault, peer = Script.parse(text), options["fault"], options["peer"]

        def send(data):
            self.write(data if peer else b"%x\r\n%b\r\n" % (len(data), data))

        self.write(
            b"HTTP/1.1 200 X\r\n%b\r\n" % (b"" if peer else b"transfer-encoding: chunked\r\n")
        )
        send(event("metadata", {"run_id": "1"}) + b": heartbeat\n\n")
        send(event("values", {"messages": [{"type": "ai", "content": "earlier"}]}))
        send(message("human", text) + message("AIMessageChunk", ""))
        await asyncio.sleep(script.delay)
        tokens = {"no-token": [], "drops-token": script.text_tokens()[:-1]}
        if options["keep"]:
            first_tokens.append(time.perf_counter() - self.arrived)
        if thinking := options.get("thinking"):
            send(message("AIMessageChunk", "", additional_kwargs={"reasoning_content": "hm"}))
            await asyncio.sleep(thinking)
        for token in tokens.get(fault, script.text_tokens()):
            send(message("AIMessageChunk", token))
            if script.pace:
                await asyncio.sleep(script.pace)
        answers[thread] = script.answer()
        if fault == "run-fails":
            send(event("error", {"message": "the model is down"}))
        if fault == "bad-event":
            send(b"event: messages\ndata: {\xff\n\n")
        if fault == "never-ends":
            return
        if peer or fault == "cut":
            self.transport.close()
        else:
            send(event("end", {"status": "success"}))
            send(b"")


async def serve(port, certificate=None):
    tls = None
    if certificate:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Connection, "127.0.0.1", int(port), backlog=4096, ssl=tls)
    print("listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
