"""Worker processes that drive engines with the network, and the pool that commands them."""
