"""Functions as commands, as in Hadoop Streaming."""
