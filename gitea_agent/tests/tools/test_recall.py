"""What a real turn leaves in the archive and on its task's page."""

import pytest

from tests.support.model import say, script, shell
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")


def test_a_removed_session_lives_on_neither_in_its_task_nor_in_what_a_script_printed_of_it(bot):
    def found(word):
        return {hit["sessionId"] for hit in bot.api("GET", "memory/search/", query=word)["hits"]}

    repo = bot.repo(profile=bot.profile("code-mode", model="gpt-6.1-sol"))
    first = bot.ask(
        issue := repo.issue(), "note the margin", shell("echo quokka margin"), say("The quokka margin is thin.")
    )
    until(lambda: found("quokka thin"), "the first session")
    recall = """
        const found = await (tools.memory_search ?? tools.mcp__gitea__memory_search)({query: "margin thin"});
        text(JSON.stringify(found).match(/The \\w+ margin is thin/)[0]);
    """
    second = bot.ask(repo.issue(), "recall the margin", script(recall), say("Recalled the wombat."))
    assert "The quokka margin is thin" in bot.outputs("recall the margin")[0]
    assert until(lambda: found("wombat"), "the second session") == {second["threadId"]}
    assert found("quokka") == {first["threadId"]}

    def shown():
        return str([bot.report(first), bot.api("GET", f"gitea/tasks/{first['id']}/steps/")])

    assert "quokka" in shown()
    assert bot.rest.delete(f"/api/v1/memory/sessions/{first['threadId']}/").status_code == 204
    assert (found("quokka"), "quokka" in shown(), "transcript_removed" in shown()) == (set(), False, True)

    later = bot.ask(issue, "go on regardless", say("Went on to the numbat."))
    assert until(lambda: found("numbat"), "the later turn") == {later["threadId"]} != {first["threadId"]}
