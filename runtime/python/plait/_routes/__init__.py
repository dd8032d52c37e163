"""The text routes, which run in processes beside the server."""
