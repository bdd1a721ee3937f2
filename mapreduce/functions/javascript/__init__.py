"""Functions as JavaScript text, run by QuickJS."""
