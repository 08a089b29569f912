"""What Samovar's own web server lets a view do beyond WSGI: answer in parts, and notice that the client has gone."""

from collections.abc import Callable
from typing import Protocol

#: Where ``request.META`` has the stream. Another server has none.
STREAM = "samovar.stream"

Headers = list[tuple[str, str]]
#: Gives the next part, or None to end the answer.
Poll = Callable[[], bytes | None]


class Stream(Protocol):
    """Any thread may use it. Once it is open, only the body of the view's response is sent, as the next part."""

    is_open: bool

    def open(self, headers: Headers) -> None:
        """Answer with 200 and these headers now."""

    def write(self, part: bytes) -> None: ...

    def is_gone(self) -> bool: ...

    def keep(self, owner: str, poll: Poll, seconds: float) -> None:
        """Stay open after the view has returned, and borrow a thread for ``poll`` this often."""
