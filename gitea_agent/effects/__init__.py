"""Writes to Gitea. Each is a row first, and is looked for on Gitea before it is tried again."""
