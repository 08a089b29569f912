"""Pages of a caller's list.

A cursor names the last code of its page, and is signed together with the caller and the list
that it saw. Any process with the secret key can go on from it. It expires when that list
changes, and is then refused rather than read as the start.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from django.core import signing

from capabilities.kernel import documents
from capabilities.kernel.definitions import Definition
from capabilities.kernel.errors import Refusal
from samovar.core.identity import Caller


class Page(NamedTuple):
    definitions: Sequence[Definition]
    next_cursor: str | None


def paginate(visible: Sequence[Definition], caller: Caller, cursor: str | None, size: int) -> Page:
    """One page of `visible`, which is ordered by code."""
    if cursor is None and len(visible) <= size:
        return Page(visible, None)
    who = [caller.client, caller.tenant_id, caller.user_id, caller.org, sorted(caller.scopes)]
    snapshot = documents.digest([who, [definition.digest for definition in visible]])
    signer = signing.Signer(salt=f"capabilities.cursor:{snapshot}")
    start = 0
    if cursor is not None:
        try:
            last = signer.unsign_object(cursor)
        except signing.BadSignature:
            raise Refusal("The cursor is not valid, or has expired. List again without one.") from None
        start = bisect_right(visible, last, key=lambda definition: definition.code)
    page = visible[start : start + size]
    return Page(page, signer.sign_object(page[-1].code) if start + size < len(visible) else None)
