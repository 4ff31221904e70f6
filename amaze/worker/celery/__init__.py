"""Fits the worker into Celery, which starts it, runs its tasks and takes control commands."""
