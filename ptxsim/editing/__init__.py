"""What an editor asks about a module, answered from the statements near the cursor and with no full check."""
