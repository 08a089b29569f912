"""What an automatic review says, and all that it keeps to itself."""

import pytest

from tests.support.bot import FIXED
from tests.support.gitea import CALC
from tests.support.model import Fail, function, say, shell, tool
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")

FILE = """\
[review]
auto = true
ignore = ["*.lock"]

[[review.paths]]
glob = "payments/**"
instructions = "Money is in integer cents."

[[review.paths]]
glob = "web/**"
instructions = "Use no framework."
"""
PAY = "payments/pay.py"
CODE = "fee = price * 0.1\nsend(card)\nlog(card)\n" + "".join(f"step_{n}()\n" for n in range(12))


def on(path, line, body, severity=None):
    return {"path": path, "line": line, "body": body, **({"severity": severity} if severity else {})}


def review(*comments, body="Not yet."):
    return tool("gitea.review", body=body, comments=list(comments))


def summary_of(pull):
    [only] = pull.said_by_bot()
    return only.partition("\n\n<!-- samovar:summary ")[0]


def test_five_pushes_have_one_summary_and_no_repeated_finding(bot, tmp_path):
    repo = bot.repo()
    bot.commit_file(repo, FILE)
    cue = f"Takes payments in {repo.name}."
    lenient = '[review]\nmin_severity = "high"\nignore = ["payments/**"]\n'

    # The pull request edits the file, and is still reviewed by the default branch's.
    steps = [
        shell("echo scribble >> calc.py"),
        review(
            on(PAY, 1, "A float loses cents."),
            on(PAY, 2, "It is sent twice.", "high"),
            on(PAY, 3, "The card is logged.", "high"),
            on(PAY, 4, "A dull name.", "low"),
            on("deps.lock", 1, "Old.", "high"),
            on("elsewhere.py", 1, "Astray.", "high"),
        ),
        review(),
    ]
    bot.model.on(cue, *steps)
    pull = repo.pull({PAY: CODE, "deps.lock": "pinned\n", ".gitea/samovar.toml": lenient}, body=cue)
    branches = repo.branches()
    assert bot.task(pull, 1)["state"] == "succeeded"

    request, told = bot.model.asked(cue)[0], bot.outputs(cue)[1]
    assert "`payments/**`: Money is in" in request.prompt and "`web/**`" not in request.text
    assert "+pinned" not in request.prompt
    writers = {f"gitea_{each}" for each in ("review", "reply", "propose_change", "merge_base", "update_issue")}
    assert writers & set(request.functions) == {"gitea_review"} and repo.branches() == branches
    assert f"{PAY}:4, as its severity is below medium" in told and "deps.lock:1, as its path is ignored" in told
    assert "does not change elsewhere.py" in told
    cents, twice, logged = pull.findings()
    assert (cents["review"]["state"], cents["review"]["body"]) == ("COMMENT", "")
    assert cents["body"].startswith("**Medium** · A float loses cents.")
    summary = summary_of(pull)
    assert branches["feature"] in summary and summary.index("sent twice") < summary.index("loses cents")
    assert "1 finding(s) below the minimum severity; 1 finding(s) in ignored paths" in summary
    [comment] = repo.api("GET", f"/issues/{pull.number}/comments")

    # The lines move, and the model says it all again in other words.
    pull.resolve_in_code(twice)
    again = [on(PAY, 2, "Rounding errors!"), on(PAY, 3, "A double charge!"), on(PAY, 14, "An afterthought.")]
    bot.model.on(cue, review(*again, on(PAY, 1, "An unused import.")))
    repo.commit({PAY: f"import os\n{CODE}"}, branch="feature", by="bob")
    bot.task(pull, 2)

    prompt = bot.model.asked(cue)[-1].prompt
    assert "+import os" in prompt and "step_9" not in prompt and "settled by a person: It is sent twice." in prompt
    summary = summary_of(pull)
    assert f"{PAY}:2" in summary and "sent twice" not in summary and "2 repeat(s)" in summary
    assert "1 finding(s) on code that was reviewed before" in summary
    assert [each["id"] for each in repo.api("GET", f"/issues/{pull.number}/comments")] == [comment["id"]]

    # A rebase, with a change to an ignored file, takes no turn. The summary is back although it was deleted.
    repo.api("DELETE", f"/issues/comments/{comment['id']}")
    repo.commit({"calc.py": FIXED})
    clone = repo.clone(tmp_path / "clone")
    repo.git(clone, "checkout", "feature")
    repo.git(clone, "rebase", "main")
    (clone / "deps.lock").write_text("newer\n")
    repo.git(clone, "commit", "--all", "--amend", "--no-edit")
    repo.git(clone, "push", "--force", by="bob")
    task = bot.task(pull, 3)

    assert (task["state"], bot.report(task)["turns"]) == ("succeeded", [])
    assert repo.branches()["feature"] in summary_of(pull) and "loses cents" in summary_of(pull)

    # A failure is a line, above what still stands.
    bot.model.on(cue, Fail(401))
    mended = CODE.replace("price * 0.1", "price // 10")
    repo.commit({PAY: mended}, branch="feature", by="bob")
    assert bot.task(pull, 4)["state"] == "failed"

    until(lambda: "failed (`model_" in summary_of(pull).partition("\n")[0])
    assert "loses cents" in summary_of(pull)

    # The next review covers that push too. What was mended or answered drops out, and a plain message will do.
    pull.reply_in_code(logged["review"], "It is a test card.", path=PAY, new_position=3, by="carol")
    bot.model.on(cue, say("Looks right now."))
    repo.commit({"notes.txt": "Fees.\n"}, branch="feature", by="bob")
    bot.task(pull, 5)

    prompt, summary = bot.model.asked(cue)[-1].prompt, summary_of(pull)
    assert "+fee = price // 10" in prompt and "+Fees." in prompt and "round(" not in prompt
    assert "\n" not in summary and "Looks right now. Left out: 2 finding(s) that a person has" in summary
    assert len(pull.findings()) == 4


def test_a_review_that_a_person_asks_for_is_whole_and_is_not_repeated(bot):
    repo = bot.repo({"calc.py": CALC})
    bot.commit_file(repo, FILE.replace("auto = true", 'min_severity = "high"'))
    pull = repo.pull({PAY: CODE, "deps.lock": "pinned\n"})
    remarks = [on(PAY, 1, "A float loses cents.", "low"), on("deps.lock", 1, "Old.")]

    asked = bot.ask(pull, f"review {repo.name}", review(*remarks))

    prompt = bot.model.asked(f"review {repo.name}")[0].prompt
    assert "integer cents" in prompt and "no framework" not in prompt
    assert [each["body"] for each in pull.findings()] == ["**Low** · A float loses cents.", "Old."]

    # Its last review was of a commit that nobody has any more.
    ledger = f'{{"head": "{"1" * 40}", "fork": "{"2" * 40}"}}'
    columns = "repository_id, number, ledger, summary, updated_at"
    sql = f"INSERT INTO gitea_agent_reviewrecord ({columns}) VALUES (?, ?, ?, '', datetime())"
    bot.query(sql, repo.id, pull.number, ledger)
    question = {"id": "why", "header": "Why", "question": "Why so?", "options": [{"label": "So", "description": "."}]}
    steps = [review(on(PAY, 1, "Rounding errors!", "high")), function("request_user_input", questions=[question])]
    bot.model.on(f"review {repo.name}", *steps)
    bot.set(repo, autoReview=True)
    repo.commit({"notes.txt": "Fees.\n"}, branch="feature", by="bob")
    automatic = bot.task(pull, 2)

    [summary] = pull.summaries()
    assert automatic["state"] == "succeeded" and len(pull.findings()) == 2 and "Why so" not in summary
    assert "Nothing to report. Left out: 1 repeat(s)" in summary
    thread = bot.query("SELECT thread_id FROM gitea_agent_conversation WHERE repository_id = ?", repo.id)
    assert thread == [(asked["threadId"],)]
