"""Jobs that map only what has changed since their last run."""
