"""The record of every session: what writes to it, who sees it, and reading it back."""
