"""The map and reduce tasks, and the sorted runs that pass between them."""
