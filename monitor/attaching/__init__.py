"""Turns a user's own model and labelled images into a classifier that can be calibrated.

The model formats themselves are in `monitor.models.adapters`.
"""
