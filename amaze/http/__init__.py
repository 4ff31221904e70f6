"""What the dashboard and `amaze serve` share: who may ask, how much, and how a server starts."""
