"""The folder that holds a classifier and its calibration."""
