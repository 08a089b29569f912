"""Keys that say who issued them."""

import re

from samovar.core.masking.rules import Rule, matching

#: Or follows an escape: ``\n`` in JSON, a terminal's colour, ``%3D`` in a URL.
_STARTS_A_WORD = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=[\d\[]m)|(?<=%\w\w))"
_MIXED = r"(?=[a-z_-]{0,64}[A-Z0-9])"
_NO_PLACEHOLDER = r"(?![\w/:-]{0,40}?(?:EXAMPLE|x{12}|X{12}|0{12}|(?i:your[_-])))"

#: Prefixes, and what follows them.
_ISSUERS = {
    # Models
    "sk-": r"(?=[a-z0-9_-]{0,64}[A-Z]|[\w-]{0,24}[a-z0-9]{20})[\w-]{20,}",
    "hf_": r"[A-Za-z0-9]{34,}",
    "gsk_ xai- pplx- r8_ nvapi- tvly- lsv2_pt_ lsv2_sk_": rf"{_MIXED}(?:dev-)?[A-Za-z0-9][\w-]{{31,}}",
    # Forges and registries
    "ghp_ gho_ ghu_ ghs_ ghr_": r"[A-Za-z0-9]{30,}",
    "github_pat_": r"\w{22,}",
    "glpat- gldt- glrt- glptt- glcbt- gloas- dckr_pat_": rf"{_MIXED}[\w-]{{20,}}(?:\.\w\w\.\w{{9}})?",
    "npm_ rubygems_": r"[A-Za-z0-9]{36,}",
    "pypi-Ag": r"[\w-]{50,}",
    # Clouds
    "AKIA ASIA": r"[A-Z0-9]{16}\b",
    "LTAI": r"[A-Za-z0-9]{12,20}\b",
    "AKID": r"[A-Za-z0-9]{32}\b",
    "AIza": r"[\w-]{35}",
    "GOCSPX- ya29.": rf"{_MIXED}[\w-]{{28,}}",
    "dop_v1_ doo_v1_ dor_v1_ dapi shpat_ shpss_ sbp_": r"[0-9a-f]{32,}",
    "hvs. hvb. hvr. glsa_ glc_ sntrys_ sntryu_ tskey-auth- tskey-api-": rf"{_MIXED}[\w-]{{20}}[\w+/=-]*",
    "AGE-SECRET-KEY-1": r"[A-Z0-9]{58}",
    # Services
    "sk_live_ sk_test_ rk_live_ rk_test_ whsec_ lin_api_ ntn_": r"[A-Za-z0-9]{16}\w*",
    "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-": r"\d[\w-]{10,}",
    "ATATT3 PMAK-": r"[\w=-]{50,}",
    "SG.": r"[\w-]{16,64}+\.[\w-]{16,}",
    "eyJ": r"[\w-]{8,2048}+\.eyJ[\w-]{8,}+\.[\w-]*",
}
#: Whoever has such an address can post to the chat.
_WEBHOOKS = (
    *("hooks.slack.com/services/", "discord.com/api/webhooks/", "open.feishu.cn/open-apis/bot/v2/hook/"),
    *("qyapi.weixin.qq.com/cgi-bin/webhook/send?key=", "api.telegram.org/bot"),
)
# A key may have been cut short, so the end line is optional. In JSON text its line ends are escapes.
_PRIVATE_KEY = (
    r"(?P<secret>-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]|-(?!----)|-(?=-----END)){0,16384}-----END [A-Z0-9 ]{0,40}-----"
    r"|(?:(?:\s|\\+[nr]){0,64}[A-Za-z0-9+/=]{16,}+)+))"
)
_RUN = re.compile("[A-Za-z0-9+/]+")


def _is_key_material(block: str) -> bool:
    """As opposed to code that names the first and the last line of a key."""
    runs = _RUN.findall(block.split("-----")[2])
    material = [run for run in runs if len(run) >= 20 and not (run.islower() or run.isupper())]
    has_a_line = any(len(run) >= 60 and run[0] != "/" for run in material)  # whatever a log puts before each
    return has_a_line or sum(map(len, material)) > 0.6 * sum(map(len, runs))


RULES: list[Rule] = [
    matching(["smv_"], r"(?P<secret>smv_[\w-]{43})"),
    matching(["-----begin "], _PRIVATE_KEY, _is_key_material),
    *(
        matching([prefix.lower()], rf"{_STARTS_A_WORD}(?P<secret>{re.escape(prefix)}{_NO_PLACEHOLDER}{rest})")
        for prefixes, rest in _ISSUERS.items()
        for prefix in prefixes.split()
    ),
    *(matching([url], rf"{re.escape(url)}{_NO_PLACEHOLDER}(?P<secret>[\w/:-]{{30,}})") for url in _WEBHOOKS),
]
