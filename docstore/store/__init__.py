"""The embedded store: BSON in one SQLite file."""
