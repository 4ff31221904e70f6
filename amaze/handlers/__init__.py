"""What users' code touches on both sides: the registry of handlers, and `current_call`."""
