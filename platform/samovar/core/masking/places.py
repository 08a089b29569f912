"""Secrets at a fixed place: in a command, an address, a header or a Chinese sentence."""

import re
from collections.abc import Callable, Iterable

from samovar.core.masking.rules import Rule, Span, matching
from samovar.core.masking.values import QUOTE, Value, value_at, whole

_CHINESE = ("密码", "密碼", "口令", "密钥", "秘钥", "密鑰", "令牌")
_WORDS = r"(?:(?:[ \t]|\\\n){1,40}[^\s|;&]{1,200}+){0,24}?(?:[ \t]|\\\n){1,40}"


def _following(hints: Iterable[str], lead: str, when: Callable[[Value], object] = lambda value: True) -> Rule:
    """The secret is the value at which ``lead`` ends."""
    match = re.compile(lead, re.ASCII).match

    def find(text: str, at: int) -> Span | None:
        found = match(text, at)
        value = found and value_at(text, found.end())
        if value and not value.is_placeholder and value.text[0] != "-" and when(value):
            return whole(text, value)
        return None

    return Rule(hints, find)


def _option(programs: str, option: str) -> Rule:
    names = programs.split(",")
    return _following(names, rf"(?:(?<![\w-])|(?<=\\n))(?:{'|'.join(names)})(?:\.exe)?{_WORDS}{option}")


def _is_real(secret: str) -> bool:
    return not Value(secret, (0, 0), is_quoted=False, ends_line=False).is_placeholder


RULES: list[Rule] = [
    _following(
        _CHINESE,
        r"..(?:[（(][^\n）)]{1,20}[）)])?(?:\*\*|\\?\")?[ \t]{0,4}"
        r"(?:就?是|[改设置换]{0,2}[为為成])?[ \t]{0,4}[:：=]?(?:\*\*)?[ \t]{0,4}",
        lambda value: (
            len(value.text) >= 6
            and not (value.is_expression or value.is_name)
            and (value.is_mixed or value.text.isdigit() or (value.ends_line and value.text.islower()))
        ),
    ),
    # Commands
    _option("mysql,mysqldump,mysqladmin,mariadb,mariadb-dump,7z,7za,unrar", r"-p(?! )"),
    _option("sshpass", r"-p ?"),
    _option("docker login,podman login,helm registry login,az login,oc login,mongo,mongosh,mongodump", r"-p "),
    _option("redis-cli,valkey-cli", r"-a "),
    _option("sqlcmd,zip,unzip,mosquitto_pub,mosquitto_sub,ipmitool", r"-P "),
    _option("ldapsearch,ldapadd,ldapmodify", r"-w "),
    _option("htpasswd", r"-\w{0,4}b\w{0,4} (?:\S{0,200}(?:[./]|passwd)\S{0,80} )?[\w.@-]{1,80} "),
    _option("curl,http,smbclient", rf"(?:-u|--user|--proxy-user|-a|-U)[ =]?(?:{QUOTE})?[\w.@$-]{{0,80}}[:%](?!//)"),
    _following(["pass:"], r"(?<=-pass )pass:|(?<=-passin )pass:|(?<=-passout )pass:"),
    _following(["requirepass", "masterauth"], rf"\w+ (?={QUOTE}|\S{{0,40}}\d)"),
    _following(["echo "], r"echo (?=[^|\n]{1,200}\| ?(?:sudo -S|[^|\n]{0,200}(?:--password-stdin|passwd --stdin)))"),
    _following(["echo "], rf"echo (?=[^|\n]{{1,200}}\| ?(?:sudo )?chpasswd)(?:{QUOTE})?[\w.-]{{1,80}}:"),
    _following(["identified "], rf"IDENTIFIED (?:WITH \w{{1,40}} )?BY (?={QUOTE})"),
    _following(["identified "], r"identified (?:with \w{1,40} )?by (?=')", lambda value: value.is_mixed),
    _following(["auth=(", "basicauth("], rf"(?i:auth=|basicauth)\({QUOTE}[\w.@-]{{1,80}}{QUOTE}, ?(?={QUOTE})"),
    _following(
        [".login(", "getconnection("],
        rf"(?i:\.login|getconnection)\((?:[^,()\n]{{1,200}}, ?){{1,2}}(?={QUOTE})",
        lambda value: value.is_mixed,
    ),
    # Addresses and headers
    matching(["://"], r"://[^\s/:@\"']{0,256}+:(?P<secret>[^\s/\"'\\]{1,256})(?=@[\w\[])", _is_real),
    matching(["://"], r"://(?P<secret>[\w-]{32,256}+)(?=(?::[^\s/@]{0,64})?@)"),
    matching(["sqlplus "], r"sqlplus (?:-\w )?\w{1,40}/(?P<secret>[^\s@]{1,200})", _is_real),
    matching(
        ["authorization"],
        rf"(?i:authorization(?:{QUOTE})?[:=] {{0,8}}(?:{QUOTE})?(?:bearer|basic|token) {{1,8}})"
        r"(?P<secret>[\w.~+/=-]{6,})",
        _is_real,
    ),
    matching(["bearer "], r"[Bb]earer (?=[A-Za-z._~+/-]{0,64}\d)(?P<secret>[\w.~+/=-]{20,})"),
]
