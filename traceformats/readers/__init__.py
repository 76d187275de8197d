"""One module per trace format, each filling the same tables. `runs.read` is the way in."""
