"""A HIGH-risk call waits for a person's yes, and then runs at most once."""
