"""Fits the estimators to a classifier, on shifted copies of labelled images.

`gathering.py` runs the models, and `calibrate.py` then fits. `presets.py` chooses the shifts.
"""
