"""Checks a job, and runs it."""
