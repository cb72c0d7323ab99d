"""Baseline search methods for comparison with GoAnt."""
