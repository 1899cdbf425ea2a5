"""What the database tap adds to a round trip, with no delay and with 1 ms. Takes about 10 s."""

import statistics
import time
from dataclasses import replace

from threadproof.harness.databases.connection import cursor_on
from threadproof.harness.databases.providers import start_servers
from threadproof.harness.databases.storage import Address, Wanted
from threadproof.harness.lifetime import LOOPBACK, Cleanup
from threadproof.harness.probes.tap import Tap


def round_trip_ms(address: Address) -> float:
    times = []
    with cursor_on(address) as cursor:
        for _ in range(2000):
            started = time.perf_counter()
            cursor.execute("SELECT 1")
            times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


if __name__ == "__main__":
    with Cleanup() as cleanup:
        [server] = start_servers(cleanup, Wanted("postgres"))
        direct = round_trip_ms(server.address)
        print(f"{server.description}, median of SELECT 1: {direct:.3f} ms")
        for delay in (0, 0.001):
            with Tap(server.address.host, server.address.port, delay=delay) as tap:
                tapped = round_trip_ms(replace(server.address, host=LOOPBACK, port=tap.port))
            print(f"A tap set to {delay * 1000:g} ms adds {tapped - direct:.3f} ms")
