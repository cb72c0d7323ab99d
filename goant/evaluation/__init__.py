"""Scores a formula: rank IC, gates, costs, descriptors and the signal sketch."""
