"""Is this sensor working, and is it good enough? `surveyor` measures it, and `survey` says what the figures mean."""
