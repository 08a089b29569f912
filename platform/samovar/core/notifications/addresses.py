"""Which service an address belongs to, and whether the server may go there. No error repeats an address."""

import re
from urllib.parse import urlsplit

from django.conf import settings
from django.utils.translation import gettext as _

from samovar.core.errors import Conflict, Forbidden, SamovarError
from samovar.core.models import Channel
from samovar.core.outbound import is_listed, is_plain_url

Service = Channel.Service
LONGEST_ADDRESS = 2000

_MAILBOX = re.compile(r"(?:mailto:)?([\w+'-]+(?:\.[\w+'-]+)*@([a-z0-9-]+(?:\.[a-z0-9-]+)*))", re.IGNORECASE | re.ASCII)
# By path, since Lark and a company's own installation of Feishu or WeCom have other hosts.
_WEBHOOKS = {
    Service.FEISHU: r"/open-apis/bot/v2/hook/[\w-]+/?",
    Service.DINGTALK: r"/robot/send\?access_token=[\w-]+",
    Service.WECOM: r"/cgi-bin/webhook/send\?key=[\w-]+",
    Service.SLACK: r"/services/\w+/\w+/\w+/?",
}


class Undelivered(Conflict):
    def __init__(self, message: str) -> None:
        super().__init__("undelivered", message, retryable=True)


def recognise(address: str) -> tuple[Service, str, str]:
    """The service, the address as it is stored, and its host."""
    if len(address) <= 254 and (mailbox := _MAILBOX.fullmatch(address)):
        return Service.MAIL, mailbox[1], mailbox[2].lower()
    if len(address) <= LONGEST_ADDRESS and is_plain_url(address) and len(host := urlsplit(address).netloc) <= 255:
        for service, path in _WEBHOOKS.items():
            if re.fullmatch(f"[^/]+//[^/?]+{path}", address):
                return service, address, host.lower()
    raise SamovarError(
        "invalid_address",
        _("This is neither a mail address nor the webhook address of a bot in Feishu, DingTalk, WeCom or Slack."),
        hint=_("Paste one address, exactly as the chat tool shows it."),
    )


def check_allowed(channel: Channel) -> None:
    """Asked when the address is set, and again for each connection: the operator's list may have shrunk."""
    if channel.service == Service.MAIL:
        if not (settings.MAIL_URL and settings.MAIL_FROM):
            hint = _("Ask the operator to set SAMOVAR_MAIL_URL and SAMOVAR_MAIL_FROM.")
            raise SamovarError("no_mail_server", _("No mail server is set."), hint=hint)
    elif not (channel.set_by_operator or is_listed(channel.address)):
        raise Forbidden(
            "host_not_allowed",
            _("The operator has not allowed connections to %(host)s.") % {"host": channel.host},
            hint=_("Ask them to add it to SAMOVAR_UPSTREAM_ALLOWED_HOSTS."),
        )
