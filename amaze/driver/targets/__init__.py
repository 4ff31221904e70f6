"""`remote`, and a proxy for each kind of target that it takes. Each call goes through `Endpoint`."""
