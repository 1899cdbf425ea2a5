"""Servers with accounts, and with guests who live in memory only.

Where the target has `login.register_path`, the checks register four accounts named
`threadproof-...`, which stay. Otherwise a real user gets one wrong password, and only a made-up
name is guessed at until the limit. Not checked, because they take a setting or hours to see: token
expiry, the bounds on guests' memory, and the built-in admin password off loopback.
"""
