"""Sleeping to a fraction of a millisecond.

On Linux gevent's timers are rounded up to epoll's whole milliseconds. Latency is counted from the
intended start, so that rounding would be charged to the server. A timerfd has no such rounding.
"""

import os
import sys
from time import CLOCK_MONOTONIC, perf_counter

import gevent
from gevent.socket import wait_read

_COARSE = 0.003  # how late a gevent timer may be
_NOT_WORTH_A_TIMER = 0.00002


def sleep_until(moment: float) -> None:
    """Never returns before `moment`, a `perf_counter` time."""
    while (left := moment - perf_counter()) > 0:
        if sys.platform != "linux":
            gevent.sleep(left)
        elif left > 2 * _COARSE:
            gevent.sleep(left - _COARSE)
        elif left > _NOT_WORTH_A_TIMER:
            _sleep_briefly(left)


def _sleep_briefly(seconds: float) -> None:
    timer = os.timerfd_create(CLOCK_MONOTONIC)
    try:
        os.timerfd_settime(timer, initial=seconds)
        wait_read(timer)
    finally:
        os.close(timer)
