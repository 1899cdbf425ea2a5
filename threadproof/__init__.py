"""A conformance and benchmark harness for LangGraph-style thread backends."""
