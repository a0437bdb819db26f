"""The one network: encoder, optional memory, head."""
