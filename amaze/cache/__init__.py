"""The outcomes of nodes with a `cache_ttl`. A failure of the cache never fails a call."""
