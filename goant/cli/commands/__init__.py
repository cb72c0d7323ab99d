"""The command handlers. They import the API lazily, so `--help` does not import NumPy."""
