"""Tests marked ``needs("gitea")`` are left out, with a notice, where that tool is missing. In CI nothing may be."""

import os

import pytest

from tests.support import tools

IN_CI = os.environ.get("CI") == "true"
PREFIX = "needs "


def pytest_runtest_setup(item):
    if missing := [name for mark in item.iter_markers("needs") for name in mark.args if not tools.find(name)]:
        pytest.skip(PREFIX + ", ".join(missing))


def _skipped(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    return reporter.stats.get("skipped", []) if reporter else []


def pytest_terminal_summary(terminalreporter, config):
    if skipped := _skipped(config):
        reasons = sorted({report.longrepr[2].removeprefix("Skipped: ") for report in skipped})
        terminalreporter.write_line(f"Left out {len(skipped)} tests: {'; '.join(reasons)}.", yellow=True)
        if IN_CI:
            terminalreporter.write_line("A skipped test fails CI.", red=True)


def pytest_sessionfinish(session):
    if IN_CI and _skipped(session.config):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
