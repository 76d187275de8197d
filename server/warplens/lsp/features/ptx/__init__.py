"""The features for PTX."""
