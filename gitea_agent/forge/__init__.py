"""All that knows Gitea's API. No route and no raw JSON leaves this folder."""
