"""The one path from images to an estimate, shared by every command."""
