"""PTX's grammar and syntax tree."""
