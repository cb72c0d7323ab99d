"""The Explorer, Exploiter and Connector islands."""
