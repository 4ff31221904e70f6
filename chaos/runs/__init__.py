"""The trial of durable runs on Postgres. Its drivers are the workers that serve the graph."""
