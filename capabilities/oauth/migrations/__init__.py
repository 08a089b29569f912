"""django-oauth-toolkit's tables, made in one step. Its own 22 migrations would triple the time of a first start.

After an upgrade of the toolkit, ``makemigrations`` writes the difference here.
"""
