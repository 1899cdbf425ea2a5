"""Servers that keep the creation of a thread off the checkpoint store.

History and Server-Timing show eager creation over HTTP alone. Clauses that lock the store, count
its rows or plant a checkpoint-only thread need it as a probe, and `lazy.timing.log` needs the log.
A lock on SQLite holds up writers only, so a needless read shows on PostgreSQL and MySQL alone.
"""
