"""From a resolved kernel to steps: what it reaches, where everything lives, and in what order it lies."""
