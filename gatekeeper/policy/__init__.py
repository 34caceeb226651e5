"""Is this change safe? Levels, rules and contracts, on two shapes at a time. Pure."""
