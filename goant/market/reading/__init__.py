"""Readers that convert vendor files and DataFrames to rows with canonical column names."""
