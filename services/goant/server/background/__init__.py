"""Background jobs: operations whose request, progress and result outlive a connection."""
