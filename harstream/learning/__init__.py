"""How a model changes: from recordings or a request to a new version, in the CLI or behind the daemon."""
