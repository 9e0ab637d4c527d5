"""Presents stored results: tables, exports, snapshots, explanations and gauge names."""
