"""The observers that come with the engine."""
