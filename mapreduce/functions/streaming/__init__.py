"""Commands as a job's functions, by Hadoop Streaming's protocol."""
