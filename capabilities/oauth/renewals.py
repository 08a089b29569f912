"""Two processes of one client renew with the same refresh token, and both get the same answer.

The toolkit's own grace period reads that answer from the database, which holds only hashes here. So each pair of
tokens is derived from the refresh token that it replaces, under the server's key, and can be worked out again.
A sign-in thus keeps one chain of tokens: a thief gets no chain of their own, in which they would go unnoticed.
"""

from base64 import urlsafe_b64encode
from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone
from django.utils.crypto import salted_hmac
from oauth2_provider.models import RefreshToken

from capabilities.oauth.registration import PREFIX, SECRET_LENGTH
from samovar.core.identity import digest_of

REUSE_WITHIN = timedelta(seconds=60)


class Pair(NamedTuple):
    access_token: str
    refresh_token: str


def pair_after(refresh_token: str) -> Pair:
    digests = (salted_hmac(f"capabilities.{kind}", refresh_token, algorithm="sha256").digest() for kind in Pair._fields)
    return Pair(*(PREFIX + urlsafe_b64encode(digest).decode()[:SECRET_LENGTH] for digest in digests))


def find_repeated(refresh_token: str) -> Pair | None:
    """The pair in force, if this token was replaced only just now."""
    pair, since = None, timezone.now() - REUSE_WITHIN
    while stored := RefreshToken.objects.filter(token_checksum=digest_of(refresh_token)).first():
        if stored.revoked is None:
            return pair
        if stored.revoked <= since:
            break
        pair = pair_after(refresh_token)
        refresh_token = pair.refresh_token
    return None
