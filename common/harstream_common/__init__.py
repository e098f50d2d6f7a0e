"""What the daemon, the adapters and the models all need. It knows nothing of them, and this file imports nothing."""
