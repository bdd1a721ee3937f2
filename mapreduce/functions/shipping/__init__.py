"""How a job's functions reach the process that runs them."""
