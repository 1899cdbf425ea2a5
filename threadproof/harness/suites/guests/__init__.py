"""Servers with accounts, and with guests who live in memory only."""
