"""The conformance suites: a folder for each profile, and a file for each area."""
