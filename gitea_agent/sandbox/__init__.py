"""What the agent's commands may touch, and running a script within that."""
