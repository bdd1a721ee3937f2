"""Documents on their way in: partitions and encodings."""
