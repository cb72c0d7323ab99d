"""What a formula measures, in words, derived from its structure alone."""
