"""The code that differs between SQLite and PostgreSQL, with one file for each."""
