"""Run by Alembic, on the connection that `upgrade` hands it."""

from alembic import context
from alembic.ddl.postgresql import PostgresqlImpl

from threadproof.reference_impl.business.migrations import VERSION_TABLE


class OpenGaussImpl(PostgresqlImpl):
    """Alembic finds this by its dialect's name."""

    __dialect__ = "opengauss"


context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
