"""Scoring and filming trained agents."""
