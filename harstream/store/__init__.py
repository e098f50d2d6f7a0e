"""Models on disk: numbered versions, written so that a crash leaves the old one or the new one."""
