"""Slow files first, so that no worker is left alone with one at the end; and which tests to repeat on PostgreSQL."""

import re
from collections import defaultdict

import pytest

_SERVERS = {"installing", "gitea", "postgresql"}

#: Slow, and about pages or commands rather than queries.
_ONE_DATABASE_WILL_DO = re.compile(r"test_every_page|test_main_actions|test_schemathesis|test_lists|test_core")
#: Reads SQLite's query plan. PostgreSQL's depends on the tables' sizes, so `benchmarks.operations.claims` measures it.
_ABOUT_SQLITE = "test_no_claim_reads_the_tasks_that_have_ended"


def pytest_itemcollected(item):
    fixtures = set(item.fixturenames)
    uses_database = "_django_db_helper" in fixtures or item.get_closest_marker("django_db")
    runs_once = _ONE_DATABASE_WILL_DO.search(item.nodeid) or _ABOUT_SQLITE in item.nodeid
    if uses_database and not fixtures & _SERVERS and not runs_once:
        item.add_marker("database")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        servers = defaultdict(set)
        for item in items:
            servers[item.path] |= _SERVERS.intersection(item.fixturenames)
        items.sort(key=lambda item: -len(servers[item.path]))
