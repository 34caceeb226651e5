"""How the rows that a destination holds are joined by rows of another shape."""
