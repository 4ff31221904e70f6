"""Records runs for the dashboard. A failure to record never fails a run."""
