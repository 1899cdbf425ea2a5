"""Servers that share threads by task."""
