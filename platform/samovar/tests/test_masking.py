import json
import re
import string
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samovar.core import masking
from samovar.core.masking import mask, mask_keys

RANDOM = "Zx9Qk2Lm7Np4Rs8Tv1Wy5Ab3Cd6Ef0Gh2Ij4Kl6Mn8o"
KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{RANDOM}\n{RANDOM}==\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        *(("密钥是", prefix + RANDOM, "。") for prefix in ("smv_", "sk-", "sk-ant-api03-", "ghp_", "glpat-", "hf_")),
        *(("a\n", prefix + RANDOM, " b") for prefix in ("github_pat_", "sk_live_", "xoxb-1", "npm_", "gsk_", "xai-")),
        ("https://open.feishu.cn/open-apis/bot/v2/hook/", "0233747a-7800-4e02-a91f-35e8c484648c", " ok"),
        ("\x1b[32m", f"ghp_{RANDOM}", "\x1b[0m"),
        ("id ", "AKIA" + "ABCD2345" * 2, ","),
        ("", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}", ""),
        ("before\n", KEY, "\nafter"),
        ("cut: ", KEY.partition("\n-----END")[0], "\n... and so on"),
        ("postgres://app:", "p@ss:word", "@db.example.com/shop"),
        ("redis://:", "hunter2", "@[::1]:6379"),
        ("https://", "0123456789abcdef" * 2, "@git.example.com/a/b"),
        ("-H 'Authorization: token ", "0123456789abcdef", "'"),
        ('{"authorization": "Basic ', "YWJjOmRlZg==", '"}'),
        ("Bearer ", RANDOM, ""),
        ("export GITEA_TOKEN=", "0123456789abcdef" * 2, " && go"),
        ("aws_secret_access_key = ", f"{RANDOM}/+", ""),
        ("DB_PASSWORD=", "correcthorse", "\n"),
        ('{"password": "', "correcthorse", '"}'),
        ("https://a.example.com/?access_token=", RANDOM, "&page=2"),
        ("x-api-key: ", RANDOM, ""),
        ("VAULT_TOKEN=", f"hvs.{RANDOM}", ""),
        ("SENDGRID_API_KEY=", f"SG.{RANDOM[:22]}.{RANDOM}", ""),
        ("AWS_SECRET_ACCESS_KEY=", f"/{RANDOM[:12]}/{RANDOM[:26]}", ""),
        ("POSTGRES_PASSWORD: ", "supersecret", "\n"),
        ('PASSWORD="', "Ab1&restofit", '" && go'),
    ],
)
def test_a_secret_goes_and_its_surroundings_stay(before, secret, after):
    assert mask(before + secret + after) == f"{before}[masked]{after}"
    as_json = json.dumps(before + secret + after, ensure_ascii=False)
    assert json.loads(mask(as_json)) == f"{before}[masked]{after}"


@pytest.mark.parametrize(
    "text",
    [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "idempotency_key=0233747a-7800-4e02-a91f-35e8c484648c",
        "task-0233747a-7800-4e02-a91f-35e8c484648c and disk-usage-monitoring-for-2026",
        "https://git.example.com:3000/a/b and ssh://git@git.example.com:22/a and mailto:ann@example.com",
        "password = request.POST['password']; token = base64.b64encode(raw); password: string",
        "API_KEY=${OPENAI_API_KEY} secret = settings.OAUTH2_CLIENT_SECRET token: expired_or_revoked_already",
        "PRIVATE_KEY=/Users/ann/keys/Deploy2026 SECRET=/run/secrets/Database1 DB_PASSWORD: string",
        "{PASSWORD: DEFAULT_PASSWORD}; url = '?token='+encodeURIComponent(t2)+'&page=2'",
        "max_tokens: 4096, the bearer of bad news, Authorization: Bearer $TOKEN",
        "-----BEGIN PUBLIC KEY-----\nZx9Qk2Lm7Np4Rs8Tv1Wy5Ab3\n-----END PUBLIC KEY-----",
    ],
)
def test_hashes_ids_and_code_stay(text):
    assert mask(text) == text


_, *LABELLED = (Path(__file__).parents[3] / "fixtures/masking/secrets.txt").read_text("utf-8").splitlines()


def test_passwords_as_people_write_them_go_and_the_rest_stays():
    texts = [line.replace("⏎", "\n") for line in LABELLED]
    written, masked = (
        [re.sub("[«»]", "", text) for text in texts],
        [re.sub("«.*?»", "[masked]", text) for text in texts],
    )

    assert list(map(mask, written)) == masked == list(map(mask, masked))
    assert [json.loads(mask(json.dumps(text, ensure_ascii=False))) for text in written] == masked
    assert list(map(mask_keys, written)) == written


@pytest.mark.parametrize(
    "prefix", ["2026-03-01T09:41:25.4180000Z ", "./services/payments/deploy/staging/secrets/signing/server_key.pem:12:"]
)
def test_a_private_key_goes_though_a_log_puts_something_before_each_line(prefix):
    lines = ["-----BEGIN PRIVATE KEY-----", (RANDOM * 2)[:64], "-----END PRIVATE KEY-----"]

    assert mask("".join(f"{prefix}{line}\n" for line in lines)) == f"{prefix}[masked]\n"


def test_code_loses_only_known_secrets_and_issuers_keys():
    marks = f'if text.startswith("-----BEGIN PRIVATE KEY-----"):\n    check_owner(text)  # since {"ab12" * 10}\n'
    marks += '    assert "-----END PRIVATE KEY-----" in text'
    samples = 'class="sk-fading-circle-item-12" "xoxb-your-token-here" AKIAIOSFODNN7EXAMPLE'
    in_a_diff = "+" + KEY.replace("\n", "\n+")

    assert mask_keys(f"{marks}\n{samples}") == f"{marks}\n{samples}"
    assert (
        mask_keys(f"a = 'ghp_{RANDOM}'; b = 'ours'\n{in_a_diff}", ["ours"])
        == "a = '[masked]'; b = '[masked]'\n+[masked]"
    )


PIECES = ["sk-", "token=", "password: '", "://", "a:b", "@c", RANDOM, KEY, KEY[:40], " ", "\n", "中", "\ud83d", "smv_"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_no_own_token_survives_whatever_stands_around_it(text):
    assert f"smv_{RANDOM}" not in mask(f"{text} smv_{RANDOM} {text}")


@given(st.randoms(use_true_random=True))
def test_a_random_key_or_quoted_password_goes_whatever_its_characters(random):
    body = "".join(random.choices(string.ascii_letters + string.digits + "-_", k=21))
    password = "".join(random.choices(string.ascii_letters + string.digits + "!@%^&*()-_+=/?,;", k=14))

    assert mask_keys(f"sk-A{body}") == "[masked]"
    assert mask(f'{{"password": "{password}a1"}}') == '{"password": "[masked]"}'


@pytest.mark.parametrize("piece", ["xai-A_your_-", "sk-ant-your_", "pypi-Agyour_-"])
def test_text_that_keeps_almost_matching_is_read_in_linear_time(piece):
    """At this size, reading the rest again at each hint would outlast the suite's timeout."""
    assert mask(f"{piece * 300_000} password=Zx9Qk2Lm7").endswith(" password=[masked]")


def test_no_rule_repeats_a_group_possessively():
    """On Python 3.11.2 such a rule silently stops matching."""
    for module in Path(masking.__file__).parent.glob("*.py"):
        assert not re.findall(r"\)(?:[*+?]|\{+[\w,{]+\}+)\+", module.read_text("utf-8")), module
