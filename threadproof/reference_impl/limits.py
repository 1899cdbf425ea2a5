"""The stated limits. Past one, a request gets a quick 4xx that names it."""

BODY_BYTES = 8 * 1024 * 1024
NESTING = 64
METADATA_BYTES = 256 * 1024
METADATA_KEYS = 256
ID_CHARACTERS = 128
PAGE_SIZE = 1000
OFFSET = 10_000_000
IDS_IN_FILTER = 1000
QUEUED_RUNS_PER_THREAD = 100
LIVE_RUNS = 5000  # per process, for accounts and for guests each
REPLAY_BYTES = 64 * 1024 * 1024  # of finished runs' events, likewise
