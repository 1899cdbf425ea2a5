"""Servers whose process and databases the harness may disturb."""
