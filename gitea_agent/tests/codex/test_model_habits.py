"""What real models do: scripts, questions that do not wait, links to their own files, and no call of our tools."""

import json
import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitea_agent.codex.errors import quota_returns
from tests.support.bot import FIXED, fix, propose, reply
from tests.support.gitea import CALC, Thread
from tests.support.model import Fail, Gate, function, say, script, shell
from tests.support.waiting import until

needs_gitea = pytest.mark.needs("gitea")


@pytest.fixture
def in_code_mode(bot):
    return bot.repo(profile=bot.profile("code-mode", model="gpt-6.1-sol"))


@needs_gitea
def test_the_tasks_page_has_each_command_of_a_script(bot, in_code_mode):
    commands = {"echo one": 30000, "touch /usr/denied": 30000, "sleep 600": 2000}  # how long each is waited for
    calls = '// @exec: {"yield_time_ms": 120000}\n' + "".join(
        f"await tools.exec_command({json.dumps({'cmd': cmd, 'yield_time_ms': wait})});"
        for cmd, wait in commands.items()
    )

    task = bot.ask(in_code_mode.issue(), "run three commands", script(calls), say("Ran them."))

    steps = bot.query(
        "SELECT title, text FROM gitea_agent_step JOIN gitea_agent_turn turn ON turn.id = gitea_agent_step.turn_id "
        "WHERE task_id = ? AND gitea_agent_step.kind = 'command' ORDER BY title",
        task["id"],
    )
    assert [title.split("'")[1] for title, _ in steps] == sorted(commands) and "Read-only" in steps[2][1]


@needs_gitea
def test_a_question_that_does_not_wait_reaches_gitea_and_the_answer_goes_on(bot, in_code_mode):
    issue = in_code_mode.issue()
    ask = function("request_user_input_async", questions=[{"title": "How do halves round?", "options": ["Up", "Even"]}])

    asked = bot.ask(issue, "round, but ask", fix()[0], ask, say("I will wait."))

    assert asked["state"] == "waiting_user" and issue.final().startswith("How do halves round?\n- Up\n- Even")
    assert bot.ask(issue, "halves to even", propose(), say("Done."))["threadId"] == asked["threadId"]
    assert in_code_mode.read("calc.py", in_code_mode.pulls()[0]["head"]["ref"]) == FIXED


@needs_gitea
def test_a_model_that_only_edits_and_answers_gets_a_draft_which_later_edits_join(bot, in_code_mode):
    repo, issue = in_code_mode, in_code_mode.issue()

    def answer(request):
        folder = re.search("<cwd>(.*?)</cwd>", request.text)[1]
        return say(
            f"See [the test](<{folder}/tests/my test.py:1>), [calc](calc.py#L1-L2), [a log]({folder}/.venv/log), "
            f'`{folder}/calc.py`, `[kept](calc.py)` and [Python](https://python.org). [How](README.md#install "x")'
            f" [it](.venv/log)\n\n[sums]: {folder}/calc.py"
        )

    edit = "sed -i s/int/round/ calc.py; mkdir tests .venv; echo pass > 'tests/my test.py'; touch .venv/log README.md"
    task = bot.ask(issue, "just edit and answer", shell(edit), answer)

    [pull] = repo.pulls()
    assert (task["state"], len(bot.report(task)["turns"])) == ("succeeded", 1)
    assert (pull["draft"], repo.changed_in(pull)) == (True, ["README.md", "calc.py", "tests/my test.py"])
    at = f"{bot.gitea.url}/{repo.name}/src/commit/{pull['head']['sha']}"
    assert issue.final().startswith(
        f"See [the test]({at}/tests/my%20test.py#L1), [calc]({at}/calc.py#L1-L2), a log, "
        f"`calc.py`, `[kept](calc.py)` and [Python](https://python.org). [How]({at}/README.md#install)"
        f" it\n\n[sums]: {at}/calc.py"
    )

    own = Thread(repo, pull["number"])
    bot.ask(own, "edit some more", shell("echo more > more.py"), say("Added."))

    assert "Pushed" in own.final() and repo.read("more.py", pull["head"]["ref"]) == "more\n"


@needs_gitea
def test_a_history_that_the_provider_refuses_is_left_for_a_new_thread(bot):
    issue = bot.repo().issue()
    first = bot.ask(issue, "think in private", shell("echo only-in-the-old-thread"), say("Thought."))
    refusal = Fail(400, {"code": "invalid_encrypted_content", "message": "The content could not be verified."})

    def provider(request):
        return refusal if any(item["type"] == "function_call" for item in request.body["input"]) else say("Fresh.")

    second = bot.ask(issue, "after the key changed", provider)

    assert second["state"] == "succeeded" and second["threadId"] != first["threadId"]
    assert issue.final(2).startswith("Fresh.") and "Thought." in bot.model.requests[-1].prompt


@needs_gitea
def test_a_used_up_plan_is_waited_for_and_retry_ends_the_wait(bot):
    issue = bot.repo().issue()
    resets_at = int(time.time()) + 3 * 86400
    bot.model.on("meet the limit", Fail(429, {"type": "usage_limit_reached", "resets_at": resets_at}))

    issue.say("@bot meet the limit")

    [notice] = until(issue.notices)
    waiting, returns = bot.task(issue, states={"retry_wait"}), datetime.fromtimestamp(resets_at + 60, UTC)
    assert f"used up until {returns:%F %R} UTC" in notice and f"{returns:%F %R}" in bot.report(waiting)["whyWaiting"]
    assert (len(bot.model.asked("meet the limit")), waiting["retries"]) == (1, 0)

    bot.model.on("meet the limit", say("At last."))
    issue.say("@bot retry")

    assert bot.task(issue)["state"] == "succeeded" and issue.final().startswith("At last.")


@needs_gitea
def test_a_quota_with_no_end_is_not_tried_again(bot):
    task = bot.ask(bot.repo().issue(), "have no credit", Fail(429, {"type": "insufficient_quota"}))

    assert (task["errorCode"], len(bot.model.asked("have no credit"))) == ("model_quota_spent", 1)


@given(st.datetimes(datetime(2026, 1, 1), datetime(2040, 1, 1), timezones=st.just(UTC)), st.integers(0, 40 * 86400))  # noqa: DTZ001
def test_a_task_waits_until_the_reset_and_at_most_a_minute_longer(now, seconds):
    reset = now + timedelta(seconds=seconds)
    day = "" if reset.date() == now.date() else f"{reset:%b} {reset.day}th, {reset.year} "

    assert reset < quota_returns(f"Try again at {day}{reset:%-I:%M %p}.", now) <= reset + timedelta(minutes=1)


@needs_gitea
@pytest.mark.parametrize("word", ["reset", "重置"])
def test_reset_gives_the_next_request_a_new_thread_and_clean_files_also_during_a_turn(bot, word):
    issue = bot.repo().issue()
    question = {"id": "how", "header": "How", "question": "How?", "options": [{"label": "So", "description": "."}]}
    gate = Gate(function("request_user_input", questions=[question]))
    bot.model.on(f"go astray, {word}", shell("echo astray | tee calc.py ~/note"), gate)
    issue.say(f"@bot go astray, {word}")
    gate.wait()

    issue.say(f"@bot {word}")
    assert until(issue.notices)[0].startswith("giteabot: reset.")
    gate.open()
    first = bot.task(issue)
    second = bot.ask(issue, f"start afresh, {word}", shell("cat calc.py ~/note"), reply())
    third = bot.ask(issue, f"and go on, {word}", reply())

    assert first["threadId"] != second["threadId"] == third["threadId"]
    assert CALC in (output := bot.outputs(f"start afresh, {word}")[0]) and "astray" not in output
    assert "tee calc.py" not in bot.model.asked(f"start afresh, {word}")[0].prompt.partition("earlier work")[0]


@needs_gitea
def test_help_lists_the_commands_and_starts_nothing(bot):
    issue = bot.repo().issue()

    commands = ["stop", "retry", "reject", "status", "reset", "pause", "resume", "help"]
    issue.say("@bot help")
    issue.say("@bot 帮助？")

    for answer in until(lambda: len(issue.notices()) == 2 and issue.notices()):
        assert re.findall(r"\| `@bot (\w+)`", answer) == commands
    assert bot.tasks(issue) == []
