"""PTX, from text to execution."""
