"""REST, under /api/v1/gitea/."""
