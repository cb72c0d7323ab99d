"""Buy and sell rules for one instrument, evolved from technical indicators."""
