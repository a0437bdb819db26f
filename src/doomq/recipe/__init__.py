"""Validated settings, overrides, and the named recipes."""
