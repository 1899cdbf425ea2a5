"""Sleeping to a fraction of a millisecond.

On Linux gevent's timers are rounded up to epoll's whole milliseconds. Latency is counted from the
intended start, so that rounding would be charged to the server. A timerfd has no such rounding.
"""

import ctypes
import os
import struct
import sys
from time import perf_counter

import gevent
from gevent.socket import wait_read

_COARSE = 0.003  # how late a gevent timer may be
_NOT_WORTH_A_TIMER = 0.00002
_CLOCK_MONOTONIC = 1
_libc = ctypes.CDLL(None, use_errno=True)  # os.timerfd_create needs Python 3.13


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
    timer = _libc.timerfd_create(_CLOCK_MONOTONIC, os.O_CLOEXEC)
    if timer < 0:
        raise OSError(ctypes.get_errno(), "timerfd_create failed")
    try:
        _libc.timerfd_settime(timer, 0, struct.pack("4l", 0, 0, 0, int(seconds * 1e9)), None)
        wait_read(timer)
    finally:
        os.close(timer)
