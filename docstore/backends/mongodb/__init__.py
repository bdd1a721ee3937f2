"""A MongoDB server, through ordinary reads and writes."""
