"""Who may use which tool: grants, groups and profiles, and the scopes that they become."""
