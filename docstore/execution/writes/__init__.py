"""The embedded collection's writes."""
