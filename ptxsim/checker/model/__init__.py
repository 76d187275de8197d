"""The module as the checker holds it: its units, their scopes, and what each statement declares."""
