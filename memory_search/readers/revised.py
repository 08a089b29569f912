"""What the readers share whose tools write a record again when it changes."""

import hashlib

from memory_search.readers.base import Reader, join_text


class RevisedReader(Reader, kw_only=True):
    """It remembers what it has made an event of, so it may be given any record again."""

    #: A number for the digest of each thing that is remembered.
    seen: dict[int, int] = {}

    def is_new(self, *names: object) -> bool:
        """True only the first time that it is asked about these names."""
        if (key := digest(*names)) in self.seen:
            return False
        self.seen[key] = 0
        return True

    def forget(self, *names: object) -> None:
        self.seen.pop(digest(*names), None)


def digest(*names: object) -> int:
    text = "\0".join(map(str, names)).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=7).digest())


def whole_output(saved: str | None, shown: str) -> str:
    """The output that a tool saved, and whatever lines only its shortened copy has."""
    if saved is None:
        return shown
    lines = set(saved.splitlines())
    return join_text([saved, "\n".join(line for line in shown.splitlines() if line not in lines)])
