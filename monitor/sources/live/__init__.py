"""The sources that the daemon follows: watched folders, HTTP, Redis and video.

To add one, give `StreamSettings` (in `config/settings.py`) a key that is marked `SourceKey`, and
write a module of that name here, with a `Source` and a `Kind` (see `base.py`). If its client
library is optional, add an extra of that name to `pyproject.toml` too.
"""
