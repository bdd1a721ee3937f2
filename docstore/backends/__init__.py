"""Where documents live. Each backend gives partitions, and may take results."""
