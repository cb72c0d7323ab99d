"""The surrogate model, which selects among drafts from the run's trials at no budget cost."""
