"""Guards around a graph's checkpointer: the state's version, and Redis's modules."""
