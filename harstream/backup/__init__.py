"""The whole box in one file, and back: models, history, tuning and configuration."""
