"""What clients ask, and what the daemon says."""
