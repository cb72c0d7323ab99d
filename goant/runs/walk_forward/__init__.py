"""Walk-forward: mine, fit and test in successive steps, and stitch the out-of-sample scores."""
