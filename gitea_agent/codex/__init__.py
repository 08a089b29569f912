"""All that knows Codex: its protocol, files and configuration. Nothing here knows of Gitea or of tasks."""
