"""Tells people, in a chat or by mail, of what needs them. An app calls ``events.notify``."""
