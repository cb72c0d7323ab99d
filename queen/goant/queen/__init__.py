"""The allocators that divide a search's budget among its islands."""
