"""From a resolved kernel to one that can run: where everything lives, and the steps that it takes."""
