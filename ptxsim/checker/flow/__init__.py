"""Control flow and data flow in a function that is being edited, and may have errors."""
