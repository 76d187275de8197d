"""The runtime and driver APIs, one module for each part. `table.py` says how a handler is written."""
