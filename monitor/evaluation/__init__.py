"""Measures each estimator's error on images whose labels are known."""
