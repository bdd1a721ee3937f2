"""Functions as programs for the machine: how they are translated, and how they are run."""
