"""Measures the speed of each way into and out of `monitor`."""
