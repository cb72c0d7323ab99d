"""The REST control plane and its web page."""
