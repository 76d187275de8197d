"""What ptxas accepts for each sort of operand."""
