"""Fixtures for every app's tests."""

import shutil
from contextlib import contextmanager

import pytest
from django.utils import translation
from rest_framework.test import APIClient

from tests.support.gitea import Gitea
from tests.support.model import ScriptedModel
from tests.support.server import Installation


@pytest.fixture(autouse=True)
def default_tenant_exists(request):
    """A migration makes it, and a test with real transactions empties the database behind itself."""
    if "_django_db_helper" in request.fixturenames or request.node.get_closest_marker("django_db"):
        from samovar.core.people import find_tenant

        request.getfixturevalue("_django_db_helper")
        find_tenant("default", create=True)


@pytest.fixture(autouse=True)
def in_english():
    """A request leaves its language active in the thread."""
    translation.deactivate()


@pytest.fixture
def tenant(db):
    from samovar.core.people import find_tenant

    return find_tenant("default", create=True)


@pytest.fixture
def operator(tenant):
    from samovar.core.identity import caller_for_operator

    return caller_for_operator(tenant)


@pytest.fixture
def member(db):
    """``member("ann", role="admin", tenant="other")`` is a user with that role."""
    from samovar.core.management.base import operator_in
    from samovar.core.people import ensure_user, set_role

    def make(username, role="member", tenant="default"):
        user = ensure_user(username)
        set_role(user, role, by=operator_in(tenant, create=True))
        return user

    return make


@pytest.fixture
def api(db):
    """``api("memory:read", tenant="other")`` is an in-process REST client with a new token."""
    from samovar.core.management.base import operator_in
    from samovar.core.models import Token
    from samovar.core.tokens import create_token

    def make(*scopes, tenant="default", **options):
        by = operator_in(tenant, create=True)
        client = APIClient()
        client.token, client.secret = create_token(f"test-{Token.objects.count()}", scopes, by=by, **options)
        client.credentials(HTTP_AUTHORIZATION=f"Bearer {client.secret}")
        return client

    return make


@pytest.fixture(scope="session")
def installing(tmp_path_factory, migrated_home):
    """``with installing(**environment) as samovar`` is a new installation, for a fixture of any scope.

    Its database is a copy of one that was migrated once.
    """

    @contextmanager
    def install(**environment):
        installation = Installation(tmp_path_factory.mktemp("samovar") / "home", **environment)
        for file in [*migrated_home.glob("samovar.db*"), migrated_home / "secret.key"]:
            shutil.copy(file, installation.home)
        try:
            yield installation
        finally:
            installation.kill()
            print(installation.log)

    return install


@pytest.fixture
def samovar(installing):
    """A new installation whose server is not started."""
    with installing() as installation:
        yield installation


@pytest.fixture
def model():
    scripted = ScriptedModel()
    yield scripted
    scripted.close()


@pytest.fixture(scope="session")
def gitea():
    """A real Gitea. Mark a test that uses it with ``needs("gitea")``."""
    server = Gitea()
    try:
        yield server.start()
    finally:
        server.close()
