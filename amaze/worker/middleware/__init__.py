"""What a worker does around a handler: log labels, the run log, tracing and the cache."""
