"""What happened, and when: episodes, events, occupancy, health and model changes, in one SQLite file."""
