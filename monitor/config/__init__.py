"""The settings: their schema, where they are read from, and the alerts that they select."""
