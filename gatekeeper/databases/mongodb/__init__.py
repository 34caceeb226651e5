"""MongoDB, as a source of exports."""
