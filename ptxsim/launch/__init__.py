"""Launches as users describe them: Python arguments and launch files."""
