"""Servers with exact, pushed-down filters and hidden system threads.

Each search, its count and its pages are compared with `metadata.get(key) == value` in Python, and a
failing query is shrunk. A value that the server refuses to store need not be searchable. The
`filters.scale` clauses make and remove 1,200 threads; two of them need a tap on the database. Ties
in `updated_at` are judged only where it is shown in microseconds.
"""
