"""The one search loop, its journal, and the ruler that every method is measured by."""
