"""The tables as they are today. A change here needs a migration, and a test holds the two equal."""

from sqlalchemy import BigInteger, Boolean, Column, Index, MetaData, SmallInteger, Table, text

from threadproof.reference_impl.business.columns import BYTES, DIGEST, JSON_TEXT, exact_text

tables = MetaData()

users = Table(
    "tp_users",
    tables,
    Column("name", exact_text(64), primary_key=True),
    Column("password_hash", exact_text(128), nullable=False),
    Column("admin", Boolean, nullable=False),
    Column("created", BigInteger, nullable=False),
)

tokens = Table(
    "tp_tokens",
    tables,
    Column("digest", exact_text(64), primary_key=True),
    Column("owner", exact_text(64), nullable=False),
    Column("expires", BigInteger, nullable=False),
    Index("tp_tokens_by_owner", "owner"),
)

# MySQL and SQLite cluster rows by this key, so a scan of one owner reads that owner alone.
threads = Table(
    "tp_threads",
    tables,
    Column("owner", exact_text(64), primary_key=True),
    Column("id", exact_text(128), primary_key=True),
    Column("state_key", exact_text(40), nullable=False),  # its name in the checkpoint store
    Column("has_state", Boolean, nullable=False),  # false: nothing was ever written there
    Column("status", exact_text(16), nullable=False),
    Column("resting_status", exact_text(16), nullable=False),  # the status when no run holds it
    Column("holder", exact_text(36)),  # the one run that may write its state
    Column("created", BigInteger, nullable=False),
    Column("updated", BigInteger, nullable=False),
    Column("visibility", SmallInteger, nullable=False),
    Column("task", DIGEST),
    Column("digests", BYTES, nullable=False),
    Column("folded_title", BYTES),
    Column("metadata", JSON_TEXT, nullable=False),
    Index("tp_threads_by_owner", "owner", "visibility", "updated", "id"),
    Index(
        "tp_threads_by_task",
        *("task", "visibility", "updated", "id"),
        postgresql_where=text("task IS NOT NULL"),
        sqlite_where=text("task IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
)
one_space_of_ids = Index("tp_threads_by_id", threads.c.id, unique=True)

# The inverted index, for rare filters: which of an owner's threads have this key and value.
terms = Table(
    "tp_terms",
    tables,
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("thread_id", exact_text(128), primary_key=True),
    sqlite_with_rowid=False,
)

runs = Table(
    "tp_runs",
    tables,
    Column("id", exact_text(36), primary_key=True),
    Column("owner", exact_text(64), nullable=False),
    Column("thread_id", exact_text(128), nullable=False),
    Column("status", exact_text(16), nullable=False),
    Column("strategy", exact_text(16), nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("updated", BigInteger, nullable=False),
    Column("lease", BigInteger),  # until when its process is believed alive; null once it ended
    Column("cancel", exact_text(16)),  # asked of the process that has it: interrupt or rollback
    Column("checkpoint_id", exact_text(64)),  # where it left the thread
    Column("error", JSON_TEXT),
    Column("metadata", JSON_TEXT, nullable=False),
    Column("kwargs", JSON_TEXT, nullable=False),
    Index("tp_runs_by_thread", "owner", "thread_id", "created"),
    Index(
        "tp_runs_by_lease",
        "lease",
        postgresql_where=text("lease IS NOT NULL"),
        sqlite_where=text("lease IS NOT NULL"),
    ),
)

# Deletions still owed. The two stores share no transaction, so the debt is written down first.
cleanups = Table(
    "tp_cleanups",
    tables,
    Column("state_key", exact_text(40), primary_key=True),
    Column("owner", exact_text(64), nullable=False),
    Column("thread_id", exact_text(128), nullable=False),
    Column("due", BigInteger, nullable=False),
    Index("tp_cleanups_by_due", "due"),
)

# What the stored digests were made with, such as the key that threads are shared by.
facts = Table(
    "tp_facts",
    tables,
    Column("name", exact_text(32), primary_key=True),
    Column("value", JSON_TEXT, nullable=False),
)
