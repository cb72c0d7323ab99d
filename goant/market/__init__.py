"""Market data: readers, the audit, panels, trading rules and the simulator."""
