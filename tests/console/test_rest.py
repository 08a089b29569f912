"""The OpenAPI document against the server, and the routes that mirror the console's own pages."""

import io
import os
import re
from base64 import b64encode

import schemathesis
from django.db import transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from gitea_agent.models import Provider, Repository
from samovar.core.models import Membership, SignInServer, User
from samovar.core.tokens import create_token
from tests.console.routes import routes

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
EXAMPLES = int(os.environ.get("SAMOVAR_TEST_EXAMPLES", 4))


def as_wsgi(handler):
    """The test client's handler keeps the test's connection, and so its transaction, open."""

    def application(environ, start_response):
        response = handler(environ)
        start_response(f"{response.status_code} {response.reason_phrase}", list(response.items()))
        return [response.content]

    return application


class Fuzzer:
    def __init__(self, world, folder):
        self.headers = {"Authorization": f"Bearer {create_token('fuzz', ['operator'], by=world.by)[1]}"}
        # The operator may name any address, command or path, so those fields lead only to what this test owns.
        self.pinned = dict.fromkeys(["url", "baseUrl", "publicUrl"], world.server.url)
        self.pinned |= {"command": "", "path": str(folder / "pinned")}
        self.rows = [route.path for route in routes(world) if route.is_rest and route.of_a_row]
        self.answered = set()

    def fuzz(self, operation):
        """Valid and invalid requests, most of them about a row that exists."""
        cases = operation.as_strategy()
        if operation.body or operation.query:
            cases |= operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)
        examples = EXAMPLES if operation.body or operation.query else 2

        @settings(max_examples=examples, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(cases, st.integers(0, 3))
        def run(case, dice):
            self.send(case, self.real_row(operation) if dice < 3 else {})

        run()

    def real_row(self, operation):
        pattern = re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", operation.path)
        return next((found.groupdict() for path in self.rows if (found := re.fullmatch(pattern, path))), {})

    def send(self, case, row):
        if isinstance(case.body, dict):
            case.body |= {field: value for field, value in self.pinned.items() if field in case.body}
        if case.path == "/api/v1/checks/":
            case.body = {"only": ["database"]}
        case.path_parameters = row or case.path_parameters
        with transaction.atomic():
            response = case.call(headers=self.headers)
            transaction.set_rollback(True)
        case.validate_response(response, checks=CHECKS)
        if response.status_code < 300:
            self.answered.add(case.operation.label)


def test_schemathesis_finds_no_error_and_no_mismatch(world, client, tmp_path, subtests):
    schema = schemathesis.openapi.from_dict(client.get("/api/v1/schema/").json())
    schema.config.generation.update(with_security_parameters=False)
    schema.app = as_wsgi(client.handler)
    fuzzer = Fuzzer(world, tmp_path)
    for result in schema.get_all_operations():
        with subtests.test(result.ok().label):
            fuzzer.fuzz(result.ok())
    assert len(fuzzer.answered) > 45


def test_a_profile_that_a_repository_uses_cannot_be_deleted(world, api):
    used = Repository.objects.filter(tenant=world.by.tenant_id).exclude(profile=None).first()

    response = api("admin", tenant=world.by.tenant).delete(f"/api/v1/profiles/{used.profile_id}/")

    assert (response.status_code, response.json()["errorCode"]) == (409, "in_use")


def test_every_refusal_has_one_shape(api, client):
    admin = api("admin")
    refusals = {
        401: client.get("/api/v1/members/"),
        403: admin.get("/api/v1/tenants/"),
        404: admin.get("/api/v1/nothing/here/"),
        405: admin.delete("/api/v1/members/"),
        400: admin.post("/api/v1/members/", {"role": "king"}),
        415: admin.post("/api/v1/members/", "role=admin", content_type="text/plain"),
    }
    for status, response in refusals.items():
        assert response.status_code == status
        assert response.json().keys() - {"fields"} == {"ok", "errorCode", "message", "hint"}
    assert refusals[400].json()["fields"].keys() == {"role", "username"}


def test_a_chunked_body_is_read(api):
    body = io.BytesIO(b'{"slug": "chunked"}')
    chunked = {"CONTENT_TYPE": "application/json", "HTTP_TRANSFER_ENCODING": "chunked", "wsgi.input": body}
    answer = api("operator").request(REQUEST_METHOD="POST", PATH_INFO="/api/v1/tenants/", **chunked).json()
    assert answer.get("slug") == "chunked", answer


def test_members_are_added_changed_and_removed(api):
    admin = api("admin")
    made = admin.post("/api/v1/members/", {"username": "wei", "role": "member", "password": "correct horse 9"}).json()
    assert User.objects.get(username="wei").check_password("correct horse 9")
    assert admin.put(f"/api/v1/members/{made['id']}/", {"role": "admin"}).json()["role"] == "admin"
    assert [row["username"] for row in admin.get("/api/v1/members/").json()["results"]] == ["wei"]
    assert admin.delete(f"/api/v1/members/{made['id']}/").status_code == 204
    assert not Membership.objects.exists()


def test_a_stored_secret_is_never_shown_and_never_follows_to_another_address(api, server):
    operator, here, there = api("operator"), f"http://{server.host}/one", f"http://{server.host}/two"

    shown = operator.patch("/api/v1/model/", {"baseUrl": here, "key": "key-one"})
    assert "key-one" not in shown.text
    operator.patch("/api/v1/model/", {"model": "larger", "baseUrl": f"{here}/"})
    assert (Provider.default().model, Provider.default().key) == ("larger", "key-one")
    operator.patch("/api/v1/model/", {"baseUrl": there})
    assert Provider.default().key == ""

    shown = operator.put("/api/v1/sign-in/", {"url": here, "clientId": "a", "clientSecret": "secret-one"})
    assert "secret-one" not in shown.text
    assert operator.put("/api/v1/sign-in/", {"url": here, "clientId": "b"}).json()["clientId"] == "b"
    assert operator.put("/api/v1/sign-in/", {"url": there, "clientId": "b"}).status_code == 400
    assert SignInServer.objects.values_list("url", "client_secret").get() == (here, "secret-one")


def test_rest_tells_what_the_bots_pages_tell(world, api):
    admin, task = api("admin"), world.tasks["succeeded"]

    report = admin.get(f"/api/v1/gitea/tasks/{task.pk}/report/").json()
    assert "look into this" in report["request"] and "It now rounds" in report["reply"]
    assert "look into this" in admin.get(f"/api/v1/gitea/deliveries/{world.held.pk}/").json()["text"]
    for words in (task.url, "ROUNDED"):
        assert [row["id"] for row in admin.get("/api/v1/gitea/tasks/", {"q": words}).json()["results"]] == [task.pk]
    server = f"/api/v1/gitea/servers/{world.instance.pk}/"
    assert admin.get(server).status_code == 403
    assert api("operator").get(server).json()["secret"] == world.instance.hook_secret


def test_a_cursor_that_was_made_up_is_refused(api):
    assert api("admin").get("/api/v1/audit/", {"cursor": b64encode(b"p=abc").decode()}).status_code == 404


def test_a_setting_in_the_commands_spelling_is_refused_with_the_right_one(world, api):
    answer = api("admin").patch(f"/api/v1/gitea/repositories/{world.repository.pk}/", {"writers_allowed": False})

    assert answer.status_code == 400 and "It is spelt writersAllowed." in answer.text
