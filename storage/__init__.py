"""The database: its tables, migrations, queries and plain records. Imports no sibling package.

A new column goes in tables.py, with a migration in migrations/versions/ and a new `REVISION`, and
in its record in records.py. Queries are in one module for each subject.
The rows of `images`, `ledger` and `spool` are written by position, in their tables' order.
"""
