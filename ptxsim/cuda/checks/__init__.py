"""Mistakes of the host: work that nothing orders, and copies of what nothing wrote."""
