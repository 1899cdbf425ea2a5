"""Servers with exact, pushed-down filters and hidden system threads."""
