"""Estimates an image classifier's accuracy in production, with no labels."""
