"""Images inside something else: tar and zip files, videos, and storage behind a URL."""
