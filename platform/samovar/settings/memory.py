"""Session search."""
