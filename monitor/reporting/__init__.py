"""Presents stored results: tables, exports, snapshots, explanations and metric definitions.

A new Prometheus metric is defined in metrics.py, and a new export format in export.py.
"""
