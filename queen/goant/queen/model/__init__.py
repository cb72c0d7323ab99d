"""The Queen: an allocator that queries a language model, over HTTP or in this process."""
