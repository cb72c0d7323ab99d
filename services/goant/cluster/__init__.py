"""The Ray runtime, which hosts the map, the islands and the evaluators as actors."""
