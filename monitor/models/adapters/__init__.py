"""Model formats: opening a user's own model, running it, and keeping it in a bundle.

To add a format, write a file here that opens it as a `Runner` (`runner.py`, where `Origin.kind`
names the formats). Call it from `open_model` and `restore_model` in `specs.py`. A format whose
outputs vary by processor must also be excused in `Attached.check_unchanged`.
"""
