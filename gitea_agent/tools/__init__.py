"""What Samovar does when the agent calls one of the tools in ``capabilities.py``."""
