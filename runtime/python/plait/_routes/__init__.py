"""The routes under /v1, which run in a process beside the server."""
