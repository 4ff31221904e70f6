"""Runs LangGraph's and LangChain's own tests with remote handlers: `make conformance`."""
