"""Why a command could not run. The message is one sentence for the user; the exit code is 2."""


class ThreadproofError(Exception):
    """The base of every error that is shown without a traceback."""


class InputError(ThreadproofError):
    """A file, flag or variable that the user gave is wrong."""


class TargetError(ThreadproofError):
    """The server under test can't be started, reached or signed in to."""


class DatabaseError(ThreadproofError):
    """A database can't be started or reached."""
