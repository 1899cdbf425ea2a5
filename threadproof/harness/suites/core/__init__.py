"""What holds for every server that speaks the LangGraph thread API."""
