"""Models that combine factors into one score: linear and trees."""
