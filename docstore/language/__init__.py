"""MongoDB's query language, compiled once to closures. It knows no storage."""
