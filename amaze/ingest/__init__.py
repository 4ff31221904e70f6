"""Fills the vector store from web pages and files."""
