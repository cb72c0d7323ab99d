"""Atomic file writes, and the check that an output replaces no protected file."""
