"""The GoAnt search methods, their surrogate, and the registry of all methods."""
