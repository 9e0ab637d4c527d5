"""Saves and loads a bundle: the folder that holds a classifier and its calibration."""
