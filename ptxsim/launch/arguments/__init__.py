"""From the values that users pass to the bytes that a kernel receives."""
