"""From a file to a run: which reader takes it, which files belong with it, and how they are joined."""
