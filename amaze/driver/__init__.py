"""The side that runs the graph and asks for calls. Start reading at `call.py`."""
