"""Requests to one Gitea, as the bot. Nothing here retries: a task does, after looking at what has already happened."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from json import dumps
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import httpx2
import msgspec
from django.conf import settings
from django.utils import timezone
from django.utils.functional import cached_property

from gitea_agent.forge.refusals import Refusal
from gitea_agent.messages.failures import Failure
from samovar.core.outbound import tls_context


class _HasId(Protocol):
    @property
    def id(self) -> int: ...


T = TypeVar("T")
Row = TypeVar("Row", bound=_HasId)

PAGE_SIZE = 50
MOST_PAGES = 200
_CODES = {401: "gitea_token_rejected", 403: "gitea_forbidden", 404: "gitea_not_found"}


class NoRoute(Refusal):
    """A 404 that is not the API's own, which is JSON: the server lacks the route, or a proxy has lost the server."""


class Page(NamedTuple, Generic[T]):
    #: By their ids, in the list's order.
    items: dict[int, T]
    #: Of the whole list, if Gitea tells. It counts the rows that are hidden from the bot too.
    total: int | None


class _Limits(msgspec.Struct):
    max_response_items: int = PAGE_SIZE


@cache
def _connections(trust: ssl.SSLContext) -> httpx2.Client:
    """One pool for the process. It keeps no cookies, as it serves every tenant's bot."""
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx2.Client(verify=trust, cookies=no_cookies, limits=httpx2.Limits(max_connections=None))


class Client:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.token = token
        #: Gitea's clock at its last answer.
        self.now: datetime = timezone.now()

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        """A successful response whose body is not read yet. Redirects are not followed: the token stays here."""
        headers = {"Authorization": f"token {self.token}"}
        if (fields := options.pop("json", None)) is not None:
            # In ASCII: Gitea 1.25 reads a long body in pieces, and garbles a character that lies in two of them.
            options["content"], headers["Content-Type"] = dumps(fields, separators=(",", ":")), "application/json"
        try:
            with _connections(tls_context()).stream(
                method, self.url + path, headers=headers, timeout=settings.GITEA_SECONDS, **options
            ) as response:
                if not response.is_success:
                    raise _failure(response)
                if date := response.headers.get("Date"):
                    self.now = parsedate_to_datetime(date)
                yield response
        except httpx2.HTTPError as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            code = "gitea_certificate_untrusted" if untrusted else "gitea_unavailable"
            raise Failure(code, f"{type(error).__name__}: {error}") from None

    def call(self, method: str, path: str, shape: type[T], *, json: Any = None, **params: Any) -> T:
        with self.stream(method, f"/api/v1{path}", json=json, params=params) as response:
            return _decode(response.read(), shape, f"{method} {path}")

    def get(self, path: str, shape: type[T], **params: Any) -> T:
        return self.call("GET", path, shape, **params)

    def find(self, path: str, shape: type[T], **params: Any) -> T | None:
        try:
            return self.get(path, shape, **params)
        except Failure as failure:
            if failure.code != "gitea_not_found":
                raise
            return None

    def if_allowed(self, path: str, shape: type[T], **params: Any) -> T | None:
        """None if Gitea will not tell the bot."""
        with unless_refused():
            return self.get(path, shape, **params)
        return None

    def send(self, method: str, path: str, json: Any = None) -> None:
        self.call(method, path, object, json=json)

    @cached_property
    def page_size(self) -> int:
        """An admin can lower it. To ask costs a request."""
        limits = self.if_allowed("/settings/api", _Limits) or _Limits()
        return max(1, min(PAGE_SIZE, limits.max_response_items))

    def page(self, path: str, shape: type[Row], **params: Any) -> Page[Row]:
        with self.stream("GET", f"/api/v1{path}", params={"limit": PAGE_SIZE, **params}) as response:
            listed: Any = list[shape] | None  # type: ignore[valid-type]
            rows: list[Row] = _decode(response.read(), listed, f"GET {path}") or []
        said = response.headers.get("X-Total-Count", "")
        total = int(said) if said.isdecimal() and int(said) >= len(rows) else None
        return Page({row.id: row for row in rows}, total)

    def pages(self, path: str, shape: type[Row], *, first: Page[Row] | None = None, **params: Any) -> Iterator[Row]:
        """Every item of a paged list, once. ``first`` is its first page, if that is already read.

        A short or empty page is no end: an admin can lower the page size, and Gitea takes out of a finished page
        what the bot may not see. So the total tells the end, and an empty page only where there is no total.
        """
        seen: set[int] = set()
        number, longest, earlier_total = 1, 0, 0
        for _ in range(MOST_PAGES):
            items, total = first or self.page(path, shape, page=number, **params)
            first, longest = None, max(longest, len(items))
            shrunk, earlier_total = total is not None and total < earlier_total, total or 0
            if shrunk and number > 1:  # another row may have moved up, to a page that is already read
                number = 1
                continue
            yield from (item for key, item in items.items() if key not in seen)
            seen.update(items)
            if total is not None and number * longest >= total:
                return
            if not items and (total is None or number * self.page_size >= total):
                return
            number += 1
        raise too_long(path)

    def uncounted_pages(self, path: str, shape: type[Row], *, hidden: int, **params: Any) -> list[Row]:
        """Every item of a list that has no true total, and of whose rows at least ``hidden`` leave gaps in its pages.

        When no page is named, Gitea before 1.26 and older Forgejo send it whole, and later ones send the first page.
        It has ended at a gap that is longer, by more than a page, than the hidden rows explain.
        """
        found = self.page(path, shape, **params).items
        if len(found) > PAGE_SIZE:
            return list(found.values())
        empty, enough = 0 if found else 1, 2 + (hidden // self.page_size if hidden else 0)
        for number in range(2, MOST_PAGES):
            items = self.page(path, shape, page=number, **params).items
            found |= items
            if (empty := 0 if items else empty + 1) == enough:
                return list(found.values())
        raise too_long(path)


def _decode(content: bytes, shape: type[T], request: str) -> T:
    try:
        return msgspec.json.decode(content or b"null", type=shape)
    except msgspec.DecodeError as error:
        raise Failure("gitea_unexpected", f"{request}: {error}") from None


def too_long(path: str) -> Failure:
    return Failure("gitea_unexpected", f"{path} has more than {MOST_PAGES} pages")


@contextmanager
def unless_refused() -> Iterator[None]:
    """Ends the block at a refusal. An outage is no answer, and is raised."""
    try:
        yield
    except Failure as failure:
        if failure.retryable:
            raise


def _failure(response: httpx2.Response) -> Failure:
    status = response.status_code
    is_json = "json" in response.headers.get("Content-Type", "")
    said = response.read()[:300].decode(errors="replace") if is_json else ""
    request = f"{response.request.method} {response.request.url.path}"
    if status >= 500 or status in (408, 429):
        wait = response.headers.get("Retry-After", "")
        detail = f"{request}: {status} {said}"
        return Failure("gitea_unavailable", detail, retry_after=int(wait) if wait.isdecimal() else 0)
    # A proxy that has lost its Gitea may answer with a page of its own, and Gitea's API refuses in JSON.
    by_a_proxy = status in (403, 404) and not is_json and "/api/v1/" in response.request.url.path
    code = "gitea_unexpected" if response.is_redirect or by_a_proxy else _CODES.get(status, "gitea_refused")
    return (NoRoute if by_a_proxy and status == 404 else Refusal)(code, request, status, said)
