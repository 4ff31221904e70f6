"""What the driver does around a call: the cache, the run log and tracing."""
