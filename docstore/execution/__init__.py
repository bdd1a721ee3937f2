"""Scans, jobs, pipelines and writes, each written once for every backend."""
