"""The Gitea agent, with a real Gitea, the real Codex and a scripted model. Each module runs with ``python -m``."""
