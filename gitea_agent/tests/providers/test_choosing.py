"""Adding, changing and choosing providers, at the command, the console and REST. No request goes to any of them."""

import io
import json
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from capabilities.models import AgentProfile
from gitea_agent.codex import config
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Provider
from gitea_agent.panels import first_reply
from gitea_agent.providers import presets, turns
from samovar.core.models import AuditEvent, User
from samovar.core.people import find_tenant

pytestmark = pytest.mark.django_db

KEY = "made-up-key-for-a-test"
HERE, THERE = "http://one.invalid/v1", "http://two.invalid/v1"
PROVIDERS = "/api/v1/model/providers/"


@pytest.fixture(autouse=True)
def no_model(settings, tmp_path, monkeypatch):
    settings.CODEX_HOME = tmp_path / "codex"
    monkeypatch.delenv("SAMOVAR_MODEL_KEY", raising=False)


@pytest.fixture
def run(monkeypatch):
    def command(line, typed=""):
        said = io.StringIO()
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        call_command(*line.split(), stdout=said, stderr=said)
        assert KEY not in said.getvalue()
        return said.getvalue()

    return command


@pytest.fixture
def one(run):
    run(f"model add one --base-url {HERE} --model m --price 1,0.1,2 --currency cny", KEY)
    return Provider.objects.get(name="one")


def stored(name="one"):
    return Provider.objects.get(name=name)


def test_the_first_provider_of_an_empty_home_serves_its_repositories(run, repository, operator):
    assert not next(iter(first_reply(operator))).done

    assert "Repositories use it" in run("model add deepseek --preset deepseek", f"  {KEY}\r\n")
    assert "model use claude" in run("model add claude --preset anthropic", "another-key")

    chosen = turns.provider_for(repository)
    assert (chosen.name, chosen.api, chosen.model, chosen.key) == ("deepseek", "chat", "deepseek-flash", KEY)
    assert next(iter(first_reply(operator))).done
    assert Provider.name_preferred_by(find_tenant("other", create=True).pk) == "default"
    listed = json.loads(run("model list --json"))
    assert [(row["name"], row["preferredBy"]) for row in listed] == [
        ("default", ["other"]),
        ("claude", []),
        ("deepseek", ["default"]),
    ]
    assert "deepseek-flash" in run("model list") and "1000000" in run("model show deepseek")
    assert KEY not in str(list(AuditEvent.objects.values()))

    assert "still uses deepseek" in run(f"model set --base-url {HERE}")
    run("model use default")
    assert turns.provider_for(repository).is_default


def test_a_provider_that_is_added_beside_a_model_gets_no_code_until_it_is_chosen(run, repository):
    run(f"model set --base-url {HERE}")
    run("model add deepseek --preset deepseek", KEY)
    assert turns.provider_for(repository).is_default

    run("model use deepseek")
    repository.profile = AgentProfile(provider="default")
    assert turns.provider_for(repository).is_default


@pytest.mark.parametrize("way", ["remove one", "close one default"])
@pytest.mark.parametrize("user", ["the profile default/p", "the tenant default"])
def test_a_provider_in_use_goes_only_by_force_and_none_takes_its_place(run, one, repository, way, user):
    if "profile" in user:
        run("model use default")
        run("profile set p --provider one")
        repository.profile = AgentProfile.objects.get(name="p")

    with pytest.raises(CommandError, match=f"still used by {user}"):
        run(f"model {way}")
    assert turns.provider_for(repository) == one

    run(f"model {way} --force")
    with pytest.raises(Failure) as refused:
        turns.provider_for(repository)
    assert refused.value.code == "model_provider_closed"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("add one --preset deepseek", "already a provider"),
        ("add Default --preset deepseek", "already a provider"),
        ("add llama.cpp --preset llama.cpp --model m", "name is not valid"),
        ("add two --preset deepsek", "no preset named 'deepsek'"),
        ("add two --preset deepseek", "needs an API key"),
        ("add two --preset ollama", "needs a model"),
        ("add two --model m", "needs an address"),
        ("add two --model m --base-url two.invalid", "address is not valid"),
        ("set one --model=", "needs a model"),
        ("set one --price 1,2", "three or four numbers"),
        ("set one --price 1,nan,2", "three or four numbers"),
        ("set one --price 1,0.0000000001,2", "9 decimal places"),
        ("set one --currency $", "three letters"),
        ("set one --context-window 100 --output-limit 100", "less than the context"),
        ("set --api anthropic", "needs an address"),
        ("set two --model m", "no provider named 'two'"),
        ("open one nobody", "no tenant named 'nobody'"),
        ("remove default", "always exists"),
        ("close default default", "always exists"),
    ],
)
def test_bad_input_is_refused_with_its_cause(run, one, line, cause):
    before = list(Provider.objects.values())
    with pytest.raises(CommandError, match=cause):
        run(f"model {line}")
    assert list(Provider.objects.values()) == before


@pytest.mark.parametrize(
    ("tail", "api"),
    [("/", "responses"), ("/chat/completions/", "chat"), ("/messages", "anthropic"), ("/responses", "responses")],
)
def test_a_pasted_route_is_the_same_address_and_tells_the_api(run, one, tail, api):
    run(f"model set one --base-url {HERE}{tail}")
    assert (stored().base_url, stored().api, stored().key, stored().price) == (HERE, api, KEY, "1,0.1,2 CNY")


def test_prices_and_the_key_do_not_outlive_what_they_were_given_for(run, one):
    assert "dropped" in run("model set one --model n")
    assert (stored().price, stored().key) == ("", KEY)

    run("model set one --model o --price 0,0,10,4")
    assert stored().price == "0,0,10,4 USD"

    run(f"model set one --base-url {THERE}")
    assert (stored().price, stored().key) == ("", "")


def test_a_key_left_in_the_environment_goes_to_no_other_address(run, one, monkeypatch):
    run(f"model add two --base-url {THERE} --model m")
    monkeypatch.setenv("SAMOVAR_MODEL_KEY", f"{KEY}\n")
    for line in ("add three --preset kimi", "set two", "set --preset glm", "set one --preset glm", "login --api-key"):
        with pytest.raises(CommandError, match=f"holds the key of {HERE}"):
            run(f"model {line}")

    run(f"model add larger --base-url {HERE}/chat/completions --model l")
    monkeypatch.setenv("SAMOVAR_MODEL_KEY", "a-new-key")
    run("model set one")
    assert [stored(name).key for name in ("larger", "one", "two")] == [KEY, "a-new-key", ""]


@pytest.mark.parametrize("line", ["login", "set --base-url="])
def test_going_back_to_openai_leaves_nothing_of_a_preset(run, monkeypatch, line):
    monkeypatch.setattr(config, "log_in", lambda key: True)
    run("model set --preset anthropic --price 4,0.4,20 --output-limit 9000", KEY)
    assert turns.has_a_gate(stored("default"))

    run(f"model {line}")

    default = stored("default")
    assert (default.api, default.preset, default.price, default.key) == ("responses", "", "", "")
    assert not (turns.has_a_gate(default) or config.model() or config.provider() or default.output_limit)


@pytest.mark.parametrize("name", presets.PRESETS)
def test_each_preset_makes_a_provider_and_is_in_the_manual(run, name):
    preset = presets.PRESETS[name]
    missing = ("" if preset.model else " --model m") + ("" if preset.base_url else f" --base-url {HERE}")
    run(f"model add one --preset {name}{missing}", KEY if preset.needs_key else "")

    assert presets.of(stored()) == preset and set(preset.efforts) <= set(AgentProfile.Effort.values)
    manual = (Path(__file__).parents[3] / "docs/how-to/models.md").read_text()
    assert name in manual and preset.base_url in manual and preset.model in manual


def test_a_presets_limits_are_for_its_own_model():
    def limits(model, **given):
        filled = presets.with_limits(Provider(preset="anthropic", **given), model)
        return filled.context_window, filled.output_limit

    assert limits("claude-opus-5-5") == (1_000_000, 64_000)
    assert limits("claude-haiku-4-5") == (200_000, None)
    assert limits("claude-opus-5-5", context_window=50_000) == (50_000, 25_000)
    assert limits("claude-haiku-4-5", context_window=50_000, output_limit=99) == (50_000, 99)


def test_rest_adds_changes_and_removes_a_provider(api, repository):
    operator = api("operator")
    prices = {"inputPrice": "1", "cachedPrice": "0.5", "outputPrice": "3"}
    added = operator.post(PROVIDERS, {"name": "kimi", "preset": "kimi-cn", "key": f" {KEY}\n", **prices})
    assert added.status_code == 201 and KEY not in added.text + operator.get(PROVIDERS).text
    assert (added.json()["baseUrl"], stored("kimi").key) == ("https://api.moonshot.cn/v1", KEY)
    path = f"{PROVIDERS}{added.json()['id']}/"

    assert operator.patch(path, operator.get(path).json()).json() == added.json()
    for fields, code in [
        ({"key": "two\nlines"}, "invalid_key"),
        ({"outputPrice": None}, "invalid_output_price"),
        ({"inputPrice": "-1"}, "invalid_argument"),
        ({"baseUrl": f"{HERE}\n/more"}, "invalid_base_url"),
        ({"tenants": []}, "in_use"),
    ]:
        assert operator.patch(path, fields).json()["errorCode"] == code
    assert operator.patch(path, {"name": "another"}).status_code == 400
    assert operator.delete(path).status_code == 409
    assert operator.delete(f"{path}?force=true").status_code == 204
    assert AuditEvent.objects.get(action="model.removed").detail == {"name": "kimi", "forced": True}


def test_an_admin_sees_and_chooses_only_what_is_open_to_their_tenant(run, one, api, client, member):
    admin = api("admin", tenant="other")
    client.force_login(member("ann", role="admin", tenant="other"))
    form = "/admin/capabilities/agentprofile/add/"

    assert admin.get("/api/v1/providers/").json() == [{"name": "default", "model": ""}]
    assert admin.post("/api/v1/profiles/", {"name": "p", "provider": "one"}).json()["errorCode"] == "invalid_provider"
    assert "provider" in client.post(form, {"name": "p", "provider": "one"}).context["form"].errors
    for line in ("profile set p --provider one", "model use one"):
        with pytest.raises(CommandError, match="open to"):
            run(f"{line} --tenant other")

    run("model open one other")

    assert admin.get("/api/v1/providers/").json()[1:] == [{"name": "one", "model": "m"}]
    assert admin.get(f"{PROVIDERS}{one.pk}/").status_code == 403
    assert "one (m)" in client.get(form).text and HERE not in client.get(form).text
    admin.post("/api/v1/profiles/", {"name": "p", "provider": "one"})
    client.post(form, {"name": "q", "provider": "one"})
    assert list(AgentProfile.objects.values_list("name", "provider")) == [("p", "one"), ("q", "one")]


def test_the_console_adds_changes_and_removes_a_provider(client, repository):
    def save(path, **changes):
        form = client.get(path).context["form"]
        shown = {field.name: field.value() for field in form if field.value() is not None}
        return client.post(path, shown | {"_edition": form.edition} | changes, follow=True)

    client.force_login(User.objects.create_superuser("admin"))
    added = save("/admin/gitea_agent/provider/add/", name="one", preset="deepseek", key=KEY)
    path = f"/admin/t/default/gitea_agent/provider/{stored().pk}/"
    assert path in added.text and KEY not in added.text + client.get(path).text
    assert turns.provider_for(repository).api == "chat"

    save(path, input_price="1", cached_price="0", output_price="2")
    save(path, context_window="90000")
    assert (stored().price, stored().key) == ("1,0,2 USD", KEY)
    assert "are dropped" in save(path, preset="anthropic", key="another-key").text
    assert (stored().api, stored().price, stored().context_window) == ("anthropic", "", None)

    assert "still used by" in save(path, remove="").text
    client.post("/admin/gitea_agent/model/", {"use": "default"})
    save(path, remove="")
    assert not Provider.objects.filter(name="one").exists() and turns.provider_for(repository).is_default


def test_a_provider_written_by_hand_outranks_the_stored_one_and_its_key_goes_nowhere_else(run):
    run(f"model set --base-url {HERE} --api chat --model m", KEY)
    assert turns.has_a_gate(Provider.default())

    config.config_file().write_text(f'model_provider = "mine"\n[model_providers.mine]\nbase_url = "{THERE}"\n')

    assert not turns.has_a_gate(Provider.default()) and KEY not in config.environment().values()
    with pytest.raises(CommandError, match="a provider of its own"):
        run("model set --ask-key", "the-key-of-mine")


def test_a_key_outlasts_a_change_of_v1_and_is_taken_as_people_paste_it(run, one):
    run(f"model set one --base-url {HERE.removesuffix('/v1')}")
    assert (stored().key, stored().price) == (KEY, "1,0.1,2 CNY")

    run("model set one --ask-key", "Bearer another-key\n\n")
    with pytest.raises(CommandError, match="more than one line"):
        run("model set one --ask-key", "half of\na key\n")
    assert stored().key == "another-key"
    assert "key was that of the earlier address" in run(f"model set one --base-url {THERE}")
