"""What the daemon keeps running: each stream with its health, and the slot that holds each model."""
