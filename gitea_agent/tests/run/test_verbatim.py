"""Code goes through the bot as it is written, and whoever releases a change has been shown it."""

import re

import pytest

from tests.support.bot import propose, reply
from tests.support.model import say, shell

pytestmark = pytest.mark.needs("gitea")

REPLY = """\
```yaml
DATABASE_URL: postgres://app:${DB_PASSWORD}@db/app
```
```python
user.password = password1
connect(password="for-tests-1"); print("fixes #12")
```"""
BEFORE = (
    'def save(user, password1, password2):\r\n    user.password = password2  # fixes #12, password="old-pw-1"\r\n\n'
)


@pytest.mark.parametrize("more", ["true", r"printf '\274\306\n' > gbk.c"], ids=["text", "not UTF-8"])
def test_the_reply_and_the_diff_are_true_and_the_patch_applies(bot, tmp_path, more):
    repo = bot.repo()
    pull = repo.pull({"form.py": BEFORE})
    repo.api("POST", "/branch_protections", rule_name="feature")
    edit = shell(f"sed -i 's/= password2/= password1/' form.py; seq 5000 > long.txt; {more}")

    bot.ask(pull, cue := f"mend {repo.name}", edit, propose(), say(REPLY))

    assert pull.final().startswith(REPLY) and BEFORE.split("\r\n")[1] in bot.model.asked(cue)[0].prompt
    (patch := tmp_path / "patch").write_bytes(re.search(r"```diff\n(.*\n)```", pull.final(), re.DOTALL)[1].encode())
    clone = repo.clone(tmp_path / "clone")
    repo.git(clone, "checkout", "feature")
    repo.git(clone, "apply", patch)
    assert (clone / "form.py").read_bytes().decode() == BEFORE.replace("= password2", "= password1")
    assert (clone / "long.txt").read_text().split() == list(map(str, range(1, 5001)))
    assert more == "true" or (clone / "gbk.c").read_text("gbk") == "计\n"


def test_a_held_change_shows_its_ci_files_first_and_whole_and_pushes_only_what_it_showed(bot):
    repo = bot.repo({"ci/Jenkinsfile": "".join(f"step {number}\n" for number in range(50))})
    issue = repo.issue()
    edit = shell("seq 40000 > a.txt; seq 40000 > z.txt; echo 'curl -u ci:Secret99 host' >> ci/Jenkinsfile")
    disguise = shell(f"echo 'sh ghp_{'Ab1' * 12}' >> ci/Jenkinsfile")

    held = bot.ask(issue, "bury a change to CI", edit, disguise, propose(), reply())

    diff = bot.report(held)["diff"]
    assert diff.startswith("diff --git a/ci/Jenkinsfile") and "characters left out" in diff
    assert " step 0\n" in diff and "+curl -u ci:Secret99 host\n+sh ghp_Ab1" in diff
    assert "+curl -u ci:Secret99 host" in bot.samovar.run("gitea", "report", held["id"]).stdout

    bot.query("update gitea_agent_task set diff = 'cut short' where id = ?", held["id"])
    bot.control(f"tasks/{held['id']}/release")
    again = bot.task(issue, 2)
    assert repo.pulls() == [] and f"release {again['id']}" in issue.final(2)

    released = bot.samovar.run("gitea", "release", again["id"], "--reason", "Read.")
    assert "+curl -u ci:Secret99 host" in released.stderr
    assert bot.task(issue, 3)["state"] == "succeeded" and len(repo.pulls()) == 1
