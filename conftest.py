"""Splits the tests in two: the quick ones that CI runs, and the long ones behind --long."""

import signal


def pytest_configure():
    # A shell ignores Ctrl-C in its background jobs. The commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the long checks instead")


def pytest_collection_modifyitems(config, items):
    wanted, others = [], []
    for item in items:
        is_long = item.get_closest_marker("long") is not None
        (wanted if is_long == config.getoption("--long") else others).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = wanted
