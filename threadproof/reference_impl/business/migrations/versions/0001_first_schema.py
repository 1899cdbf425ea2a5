"""The first schema."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Index, MetaData, SmallInteger, Table, text

from threadproof.reference_impl.business.columns import BYTES, DIGEST, JSON_TEXT, exact_text

revision = "0001"
down_revision = None

tables = MetaData()

Table(
    "tp_users",
    tables,
    Column("name", exact_text(64), primary_key=True),
    Column("password_hash", exact_text(128), nullable=False),
    Column("admin", Boolean, nullable=False),
    Column("created", BigInteger, nullable=False),
)

Table(
    "tp_tokens",
    tables,
    Column("digest", exact_text(64), primary_key=True),
    Column("owner", exact_text(64), nullable=False),
    Column("expires", BigInteger, nullable=False),
    Index("tp_tokens_by_owner", "owner"),
)

Table(
    "tp_threads",
    tables,
    Column("owner", exact_text(64), primary_key=True),
    Column("id", exact_text(128), primary_key=True),
    Column("state_key", exact_text(40), nullable=False),
    Column("has_state", Boolean, nullable=False),
    Column("status", exact_text(16), nullable=False),
    Column("resting_status", exact_text(16), nullable=False),
    Column("holder", exact_text(36)),
    Column("created", BigInteger, nullable=False),
    Column("updated", BigInteger, nullable=False),
    Column("visibility", SmallInteger, nullable=False),
    Column("task", DIGEST),
    Column("digests", BYTES, nullable=False),
    Column("folded_title", BYTES),
    Column("metadata", JSON_TEXT, nullable=False),
    Index("tp_threads_by_id", "id", unique=True),
    Index("tp_threads_by_owner", "owner", "visibility", "updated", "id"),
    Index(
        "tp_threads_by_task",
        *("task", "visibility", "updated", "id"),
        postgresql_where=text("task IS NOT NULL"),
        sqlite_where=text("task IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
)

Table(
    "tp_terms",
    tables,
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("thread_id", exact_text(128), primary_key=True),
    sqlite_with_rowid=False,
)

Table(
    "tp_runs",
    tables,
    Column("id", exact_text(36), primary_key=True),
    Column("owner", exact_text(64), nullable=False),
    Column("thread_id", exact_text(128), nullable=False),
    Column("status", exact_text(16), nullable=False),
    Column("strategy", exact_text(16), nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("updated", BigInteger, nullable=False),
    Column("lease", BigInteger),
    Column("cancel", exact_text(16)),
    Column("checkpoint_id", exact_text(64)),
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

Table(
    "tp_cleanups",
    tables,
    Column("state_key", exact_text(40), primary_key=True),
    Column("owner", exact_text(64), nullable=False),
    Column("thread_id", exact_text(128), nullable=False),
    Column("due", BigInteger, nullable=False),
    Index("tp_cleanups_by_due", "due"),
)

Table(
    "tp_facts",
    tables,
    Column("name", exact_text(32), primary_key=True),
    Column("value", JSON_TEXT, nullable=False),
)


def upgrade() -> None:
    # MySQL commits each of these alone, so a start that was killed halfway must be able to go on.
    for table in tables.sorted_tables:
        table.create(op.get_bind(), checkfirst=True)
        for index in table.indexes:
            index.create(op.get_bind(), checkfirst=True)
