"""Hides secrets in text that is about to be stored, logged or posted.

A secret is known by an issuer's prefix or by what stands before it, never by looking random: hashes and ids stay.
"""

from collections.abc import Iterable

from samovar.core.masking import keys, names, places
from samovar.core.masking.rules import MASK, RuleSet

__all__ = ["MASK", "REVISION", "mask", "mask_keys", "mask_known"]

#: Raise it when the rules find more, and what is archived is masked again.
REVISION = 2

_KEYS = RuleSet(keys.RULES)
_ALL = RuleSet([*keys.RULES, *names.RULES, *places.RULES])


def mask(text: str, known: Iterable[str] = ()) -> str:
    """For logs and transcripts, where a masked word of code costs less than a missed password."""
    return _ALL.apply(mask_known(text, known))


def mask_keys(text: str, known: Iterable[str] = ()) -> str:
    """For code, which must stay as it is written: only the ``known`` secrets, and the keys of known issuers."""
    return _KEYS.apply(mask_known(text, known))


def mask_known(text: str, secrets: Iterable[str]) -> str:
    for secret in filter(None, secrets):
        text = text.replace(secret, MASK)
    return text
