"""Sending through the operator's mail server."""

from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from urllib.parse import unquote, urlsplit

from django.conf import settings
from django.utils.translation import gettext as _

from samovar.core.models import Channel
from samovar.core.notifications.addresses import Undelivered
from samovar.core.notifications.wording import Message
from samovar.core.outbound import tls_context

SECONDS = 15
_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}


def post(channel: Channel, message: Message) -> None:
    import smtplib  # Deferred: most processes never send.

    server = urlsplit(settings.MAIL_URL)
    host, port = server.hostname or "", server.port or _PORTS[server.scheme]
    try:
        if server.scheme == "smtps":
            smtp: smtplib.SMTP = smtplib.SMTP_SSL(host, port, timeout=SECONDS, context=tls_context())
        else:
            smtp = smtplib.SMTP(host, port, timeout=SECONDS)
        with closing(smtp):
            if server.scheme == "smtp":
                smtp.starttls(context=tls_context())
            if server.username:
                smtp.login(unquote(server.username), unquote(server.password or ""))
            smtp.send_message(_letter(channel, message))
            with suppress(OSError):  # The server has the mail by now.
                smtp.quit()
    except smtplib.SMTPNotSupportedError:
        raise Undelivered(_("The mail server lacks the STARTTLS or sign-in that SAMOVAR_MAIL_URL asks for.")) from None
    except (OSError, UnicodeError) as error:  # Its words may quote the address.
        codes = [code for code, __ in getattr(error, "recipients", {}).values()] or [getattr(error, "smtp_code", "")]
        cause = f"{type(error).__name__} {codes[0]}".strip()
        raise Undelivered(_("The mail server did not take the message (%(cause)s).") % {"cause": cause}) from None


def _letter(channel: Channel, message: Message) -> EmailMessage:
    letter = EmailMessage(SMTP.clone(cte_type="7bit"))
    letter["From"], letter["To"], letter["Subject"] = settings.MAIL_FROM, channel.address, message.title
    letter["Date"], letter["Auto-Submitted"] = formatdate(usegmt=True), "auto-generated"
    letter["Message-ID"] = make_msgid(domain=letter["From"].addresses[0].domain)
    letter.set_content(message.body)
    return letter
