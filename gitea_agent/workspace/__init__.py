"""Files on this machine: a mirror for each repository, a workspace for each conversation, and set-up caches."""
