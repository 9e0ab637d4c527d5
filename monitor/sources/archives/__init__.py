"""Images inside something else, for backfills: tar and zip files, videos, and storage at a URL.

`containers.py` chooses the reader for a file, and is where a new format is listed.
"""
