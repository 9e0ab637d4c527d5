"""The long-running process behind `monitor run`.

`service` is its life cycle, `pipeline` runs one stream, and `jobs` runs the periodic work.
"""
