"""Holds `amaze serve` to the answers of `langgraph dev`, and runs the JavaScript client on it."""
