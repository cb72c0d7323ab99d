"""A persistent library of adopted factors and models, and the monitoring of their decay."""
