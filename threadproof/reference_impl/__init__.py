"""The reference thread server."""
