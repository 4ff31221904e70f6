"""Puts remote calls into a LangGraph graph, and serves a node's context to its worker."""
