"""The documents inside a table's columns: what is learnt of them, and whom a new kind pauses."""
