"""Runs: admitting them, driving the graph, streaming it, and ending them whatever happens."""
