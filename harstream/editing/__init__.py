"""What each command does to a model folder, in the CLI or behind the daemon."""
