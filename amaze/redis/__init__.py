"""A process's connections to Redis, shared by drivers and workers. Nothing here knows LangGraph."""
