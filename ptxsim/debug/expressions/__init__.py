"""C-like expressions: parsed, bound to typed terms, and evaluated over lanes."""
