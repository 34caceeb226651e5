"""The consumers' library."""
