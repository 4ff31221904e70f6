"""The graph behind `amaze demo`. It searches a few built-in notes, and uses no model."""
