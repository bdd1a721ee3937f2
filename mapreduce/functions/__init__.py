"""The kinds of function that a job can have, and how they reach a worker."""
