"""Models on disk: numbered, immutable versions, written so that a crash leaves the old one or the new one."""
