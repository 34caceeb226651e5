"""The databases that exports read and that probes describe."""
