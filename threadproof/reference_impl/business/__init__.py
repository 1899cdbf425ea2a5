"""The business database: threads, runs and accounts, as plain functions of a connection."""
