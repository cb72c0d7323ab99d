"""Backtests, exports and daily scoring of a combination."""
