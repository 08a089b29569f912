"""Slow files first, so that no worker is left alone with one at the end; and the marks that choose tests."""

import re
from collections import defaultdict

import pytest

_SERVERS = {"installing", "gitea", "postgresql"}

#: With real processes these take 5 to 100 seconds each. CI keeps each part's main story, and all that runs in process.
_THOROUGH = re.compile(
    r"gitea_agent/tests/test_(catch_up|conversations|failures|repositories|setting_up)\.py"
    r"|gitea_agent/tests/test_builds\.py::(?!test_fix_the_failing_test)"
    r"|gitea_agent/tests/test_containment\.py::(?!test_commands_see_no_secret|test_no_hook)"
    r"|gitea_agent/tests/test_crashes\.py::(?!test_sigkill)"
    r"|gitea_agent/tests/test_reviews\.py::(?!test_a_conflict_is_resolved)"
    r"|gitea_agent/tests/test_ways_in\.py::(?!test_each_way_in)"
    r"|tests/console/test_every_page\.py"
    r"|platform/samovar/tests/test_tls_proxy\.py"
    r"|tests/operations/test_(backup_story|full_disk)\.py"
    r"|tests/operations/test_cluster\.py::test_(a_conversation_stays|stopping_a_worker)"
    r"|tests/operations/test_backups\.py::test_(a_restore_that_broke_off|an_upgrade|a_home_moves)"
    r"|tests/operations/test_packaging\.py::test_make_run"
)
#: Slow, and about pages or commands rather than queries.
_ONE_DATABASE_WILL_DO = re.compile(r"test_every_page|test_main_actions|test_schemathesis|test_lists|test_core")


def pytest_itemcollected(item):
    if _THOROUGH.match(item.nodeid):
        item.add_marker("thorough")
    fixtures = set(item.fixturenames)
    uses_database = "_django_db_helper" in fixtures or item.get_closest_marker("django_db")
    if uses_database and not fixtures & _SERVERS and not _ONE_DATABASE_WILL_DO.search(item.nodeid):
        item.add_marker("database")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        servers = defaultdict(set)
        for item in items:
            servers[item.path] |= _SERVERS.intersection(item.fixturenames)
        items.sort(key=lambda item: -len(servers[item.path]))
