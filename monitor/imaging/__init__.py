"""Pixels: decoding, SimCLR views and synthetic shifts."""
