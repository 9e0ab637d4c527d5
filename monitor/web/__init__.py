"""The daemon's HTTP server: /metrics, health checks, the status page, its API, and image uploads.

A new route goes in app.py, or api.py for the page's JSON. A new metric is defined in
monitor/reporting/metrics.py, and gets its samples in metrics.py here.
"""
