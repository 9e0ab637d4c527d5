"""What differs from one kind of database to another: one file a kind."""
