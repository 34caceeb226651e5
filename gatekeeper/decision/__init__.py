"""From a table's state and an event to its next state and verdict. Pure."""
