"""Times are shown in one way in every language, and say their zone."""
