"""Find out what paths and types a collection has."""
