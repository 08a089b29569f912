"""Driving ``codex app-server``. Nothing here knows of Gitea or of tasks."""
