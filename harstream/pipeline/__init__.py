"""From timed samples to activities and events, for the daemon and for recordings alike."""
