"""aggregate, written once over the engine for every collection without a server."""
