"""Runs the models on decoded images: forward passes, their precision, and SimCLR top-1."""
