"""Servers that share threads by task.

The task is the metadata key that the target's `share_by` names. These clauses need two users.
"""
