"""Backups: one zip file with the database, in a form that either database loads, and the apps' files."""
