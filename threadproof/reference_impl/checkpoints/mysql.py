"""LangGraph's MySQL saver, held to the query plan that stays quick on a long conversation."""

from langgraph.checkpoint.mysql.aio import AIOMySQLSaver


class MySQLSaver(AIOMySQLSaver):
    @staticmethod
    def _select_sql(where: str) -> str:
        # Once the values outgrow its buffer pool, MySQL would rather walk all of a thread's values
        # for each checkpoint than look up the few that the checkpoint names.
        return AIOMySQLSaver._select_sql(where).replace(
            "inner join checkpoint_blobs", "straight_join checkpoint_blobs"
        )
