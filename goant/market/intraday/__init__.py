"""Intraday bars or order books beside daily data: stored on disk by day, and joined by date."""
