"""Computes formulas on a panel with precompiled kernels."""
