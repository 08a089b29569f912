"""Connecting repositories, their settings, and who may read them."""
