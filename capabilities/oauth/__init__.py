"""OAuth 2.1 for ``/mcp``, on django-oauth-toolkit.

A user's consent to a client is a ``Token`` row without a secret. The toolkit's short-lived access tokens only point to
it, so an OAuth caller is built, listed, granted and revoked like any other.
"""
