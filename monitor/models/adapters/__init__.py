"""Users' own models: opening each kind, running it, and keeping it in a bundle."""
