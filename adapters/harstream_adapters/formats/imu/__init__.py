"""Motion sensors: the names and units of their channels, and the formats that only they have."""
