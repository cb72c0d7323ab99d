"""The life cycle of a run: preparation, execution, holdout and trading."""
