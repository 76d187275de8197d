"""The instruction table."""
