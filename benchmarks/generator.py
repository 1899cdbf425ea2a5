"""How true and how cheap the load generator is, against a server that does next to nothing.

    python -m benchmarks.generator            accuracy, freeze, creates, streams, cost: 80 s
    python -m benchmarks.generator memory     10 minutes

Run it from the repository's root, on a quiet machine with two cores.
"""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from tests.scenarios.rig import measured, stub, tell
from threadproof.scenarios.plan import Workload
from threadproof.scenarios.runner import LoadSession

STOCK_LOCUST = """
import sys, time, uuid
import locust, gevent
from locust.env import Environment

class Creator(locust.FastHttpUser):
    @locust.task
    def create(self):
        thread = str(uuid.uuid4())
        body = {"thread_id": thread, "metadata": {"threadproof": "stock"}}
        assert self.client.post("/threads", json=body).json()["thread_id"] == thread

runner = Environment(user_classes=[Creator], host=sys.argv[1]).create_local_runner()
runner.start(32, 1000)
gevent.sleep(1)
cpu, count = time.process_time(), runner.stats.total.num_requests
gevent.sleep(5)
print(1e6 * (time.process_time() - cpu) / (runner.stats.total.num_requests - count))
"""


def show(name, load, folder):
    main = measured(load, folder)[load.metric]
    print(
        f"{name}: {main.per_second:g}/s, {main.errors} errors, p50 {main.p50_ms} ms, "
        f"p99 {main.p99_ms} ms\n  generator: {load.generator}\n  doubts: {load.doubts or 'none'}"
    )
    return main


def accuracy(server, folder):
    with LoadSession(server, folder, workload=Workload(delay=0.1, turns=1), quiet=True) as session:
        load = session.run("first-token", rate=40, seconds=8)
    reported, truth = show("accuracy", load, folder).p50_ms, tell(server)["first_token_ms"]
    print(f"  the server's own median is {truth:.3f} ms: off by {reported - truth:+.3f} ms")


def freeze(server, folder):
    with LoadSession(server, folder, workload=Workload(delay=0.1, turns=1), quiet=True) as session:
        session.prepare("first-token")
        for second, sign in ((5, signal.SIGSTOP), (7, signal.SIGCONT)):
            threading.Timer(second, os.kill, (server.server.pid, sign)).start()
        show("a 2 s freeze", session.run("first-token", rate=40, seconds=8), folder)


def creates(server, folder):
    tell(server, keep=False)
    with LoadSession(server, folder, quiet=True) as session:
        show("3,000 creates/s", session.run("create", rate=3000, seconds=10), folder)


def streams(server, folder):
    workload = Workload(turns=1, tokens=28, pace=0.2)  # each stream stays open for 5.6 s
    with LoadSession(server, folder, workload=workload, quiet=True) as session:
        show("open streams", session.run("first-token", rate=200, seconds=6, warmup=6), folder)
    print(f"  the server had {tell(server)['most_streams']} open at once, each at 5 tokens/s")


def cost(server, folder):
    tell(server, keep=False)
    with LoadSession(server, folder, quiet=True) as session:
        ours = session.run("create", clients=32, seconds=5).generator["cpu_us_per_visit"]
    output = subprocess.check_output([sys.executable, "-c", STOCK_LOCUST, server.url])
    stock = float(output)
    print(f"CPU for a create, 32 clients: {ours:.0f} µs, against {stock:.0f} µs for FastHttpUser")
    print(f"  ratio: {ours / stock:.2f}")


def memory(server, folder):
    tell(server, keep=False)
    done = threading.Event()

    def keep_reading():
        me = psutil.Process()
        while not done.wait(60):
            child = next(p for p in me.children() if "alone" in p.cmdline())
            sizes = [f"{p.memory_info().rss / 2**20:.1f} MB" for p in (child, me)]
            print("generator {}, command {}".format(*sizes), flush=True)

    with LoadSession(server, folder, workload=Workload(tokens=5), quiet=True) as session:
        threading.Thread(target=keep_reading, daemon=True).start()
        load = session.run("first-token", rate=50, seconds=600)
        done.set()
    show("10 minutes of conversations", load, folder)


if __name__ == "__main__":
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    for name in sys.argv[1:] or ["accuracy", "freeze", "creates", "streams", "cost"]:
        with stub() as deployment, tempfile.TemporaryDirectory() as scratch:
            globals()[name](deployment, Path(scratch))
