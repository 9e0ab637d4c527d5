"""Fitting the estimators to a classifier, on shifted copies of labelled images."""
