"""Exported files, read where they lie."""
