"""REST: /api/v1/gitea/ and /api/v1/model/."""
