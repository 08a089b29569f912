"""What Samovar itself says, and making the agent's words safe to post."""
