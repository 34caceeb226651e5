"""What an operator does with exports, beyond one run of one table."""
