"""Posting to the webhook of a chat group's bot."""

import asyncio
import base64
import hmac
import html
import json
import re
import ssl
import time
from typing import Any
from urllib.parse import quote

from django.utils.translation import gettext as _

from samovar.core.masking import mask_known
from samovar.core.models import Channel
from samovar.core.notifications.addresses import Service, Undelivered
from samovar.core.notifications.wording import Message, plain
from samovar.core.outbound import tls_context

#: For the whole exchange, however slowly the answer comes.
SECONDS = 20
LONGEST_ANSWER = 16 * 1024


def post(channel: Channel, message: Message) -> None:
    import httpx2  # Deferred: most processes never send.

    url, body = _request(channel, f"{message.title}\n{message.body}")
    try:
        status, answer = asyncio.run(_exchange(url, body, tls_context()))
    except (TimeoutError, httpx2.TimeoutException):
        raise Undelivered(_("%(host)s did not answer in time.") % {"host": channel.host}) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:  # Their words may quote the address.
        about = {"host": channel.host, "cause": _cause(error)}
        raise Undelivered(_("The connection to %(host)s failed (%(cause)s).") % about) from None
    if complaint := _complaint(channel, status, answer):
        token = re.split("[/=]", channel.address.rstrip("/"))[-1]
        complaint = plain(mask_known(complaint, [url, channel.address, token, channel.signing_secret]))
        raise Undelivered(_("%(host)s did not take the message: %(why)s") % {"host": channel.host, "why": complaint})


def _request(channel: Channel, text: str) -> tuple[str, dict[str, Any]]:
    url, secret = channel.address, channel.signing_secret
    if channel.service == Service.SLACK:
        return url, {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}
    if channel.service == Service.FEISHU:
        now = str(int(time.time()))
        signed = {"timestamp": now, "sign": _signature(f"{now}\n{secret}", "")} if secret else {}
        return url, {"msg_type": "text", "content": {"text": text}, **signed}
    if channel.service == Service.DINGTALK and secret:
        now = str(int(time.time() * 1000))
        signature = _signature(secret, f"{now}\n{secret}")
        url += f"&timestamp={now}&sign={quote(signature, safe='')}"
    return url, {"msgtype": "text", "text": {"content": text}}


def _signature(key: str, text: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), text.encode(), "sha256")).decode()


async def _exchange(url: str, body: dict[str, Any], tls: ssl.SSLContext) -> tuple[int, str]:
    """A redirect is not followed, since it could lead to a host that is not allowed."""
    import httpx2

    answer = b""
    async with (
        asyncio.timeout(SECONDS),
        httpx2.AsyncClient(verify=tls, timeout=SECONDS, follow_redirects=False) as client,
        client.stream("POST", url, json=body, headers={"Accept-Encoding": "identity"}) as response,
    ):
        async for chunk in response.aiter_raw():
            if len(answer := answer + chunk) > LONGEST_ANSWER:
                break
    return response.status_code, answer[:LONGEST_ANSWER].decode(errors="replace").strip()


def _complaint(channel: Channel, status: int, answer: str) -> str:
    """Empty only if the service says that it took the message. All but Slack also refuse with HTTP 200."""
    if channel.service == Service.SLACK:
        if (status, answer) == (200, "ok"):
            return ""
        return f"HTTP {status}, {answer}" if re.fullmatch("[a-z_]{1,60}", answer) else f"HTTP {status}"
    code, words = ("code", "msg") if channel.service == Service.FEISHU else ("errcode", "errmsg")
    try:
        verdict = json.loads(answer)
        number = int(verdict.get(code, verdict.get("StatusCode")))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return f"HTTP {status}"
    return "" if (status, number) == (200, 0) else f"{number} {verdict.get(words, '')}"


def _cause(error: BaseException) -> str:
    """The name of the innermost error, such as ConnectionRefusedError or SSLCertVerificationError."""
    while inner := error.__cause__ or error.__context__:
        error = inner
        if isinstance(error, ssl.SSLError):
            break
    return type(error).__name__
