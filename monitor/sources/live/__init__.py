"""The sources that the daemon follows: watched folders, HTTP, Redis and video."""
