"""Launch files: their format, reading one into a plan, and drafting one for a kernel."""
