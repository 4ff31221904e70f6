"""The routes, one file for each resource of LangGraph's API."""
