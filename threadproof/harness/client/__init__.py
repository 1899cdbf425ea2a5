"""The checks' HTTP client. It uses no SDK and never retries, because both hide faults."""

from threadproof.harness.client.reply import Json, Reply
from threadproof.harness.client.stream import Stream
from threadproof.harness.client.user import User

__all__ = ["Json", "Reply", "Stream", "User"]
