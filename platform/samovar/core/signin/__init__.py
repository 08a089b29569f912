"""The two ways into the console: a password, and a Gitea account."""
