"""The checkpoint store: LangGraph's own savers and stores, behind deadlines and private keys."""
