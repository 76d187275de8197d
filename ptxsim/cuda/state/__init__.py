"""What API calls create and change: buffers, modules, streams, and the work that is queued on them."""
