"""The daemon's configuration, and the systemd unit that follows from it."""
