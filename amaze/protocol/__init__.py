"""What a driver and a worker say to each other, and how it is packed. Nothing here does I/O."""
