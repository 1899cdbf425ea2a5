"""Servers whose process and databases the harness may disturb.

All but the CORS and replay clauses need a start command, and those on the databases need PostgreSQL
or MySQL. The target's `[resilience]` section states the deadlines that the server is held to. How a
server reads its configuration is its own affair, and is not checked.
"""
