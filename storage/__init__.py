"""The database: tables, migrations, queries and plain records. Imports no sibling."""
