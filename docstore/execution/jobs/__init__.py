"""mapReduce, written once for every backend."""
