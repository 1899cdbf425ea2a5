"""Targets, their databases, and the conformance suites."""
