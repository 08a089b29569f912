"""Schedules whose time a test can bring about."""

from datetime import UTC, datetime, timedelta

from tests.support.waiting import until


def toml(name, request="Tidy up."):
    return f'[[schedule]]\nname = "{name}"\ncron = "0 3 29 2 *"\nrequest = "{request}"\n'


def owned(bot, repo):
    """The repository's one schedule, once its owner is known."""
    listed = lambda: bot.api("GET", f"gitea/repositories/{repo.id}/schedules/")  # noqa: E731
    return until(lambda: [each for each in listed() if each["owner"]], "the schedule's owner", every=0.4)[0]


def fall_due(bot, repo, nth=1):
    """As if Samovar had been down for years. Each ``nth`` is another time."""
    then = f"{datetime.now(UTC) - timedelta(days=4000 - nth):%F %T}"
    bot.query("UPDATE gitea_agent_repository SET connected_at = '2001-01-01 00:00:00' WHERE id = ?", repo.id)
    bot.query(
        "UPDATE gitea_agent_schedulestate SET due_at = ?, look_at = ? WHERE repository_id = ?", then, then, repo.id
    )
