"""Reduces intraday bars to daily grids, a block of days at a time."""
