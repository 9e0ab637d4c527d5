"""Estimators of a window's accuracy. Each is fitted on labelled windows, and predicts from arrays.

To add one, subclass `Estimator` (`base.py`) in a file of its own, and list it in `ESTIMATORS` in
`registry.py`.
"""
