"""Scenarios, pictures, rewards and engines: the only package that imports vizdoom."""
