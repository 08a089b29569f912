"""The Gitea agent."""
