"""This machine's index files, and keeping them in step with the archive."""
