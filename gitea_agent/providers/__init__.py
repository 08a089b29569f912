"""Which model the bot works with."""
