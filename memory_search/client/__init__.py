"""Talking to a server. It imports nothing of Django, so it needs no home and no database."""
