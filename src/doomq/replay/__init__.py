"""Frames stored once as bytes, sampled as sequences."""
