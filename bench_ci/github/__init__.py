"""GitHub: events, the runner's files and commands, the REST API, and the comment."""
