"""`remote`, and a proxy for each kind of target. Each call goes through `Endpoint`."""
