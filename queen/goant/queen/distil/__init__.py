"""Distillation of an adapter: teachers, the corpus, labels and training."""
