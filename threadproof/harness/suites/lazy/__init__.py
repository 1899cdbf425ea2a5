"""Servers that keep the creation of a thread off the checkpoint store."""
