"""CSV as people save it. Where a file could be read two ways, it is refused."""
