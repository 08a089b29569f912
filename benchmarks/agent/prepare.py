"""Preparing a task in a repository of 50,000 files, against a fresh clone from the same Gitea, in turns.

python -m benchmarks.agent.prepare [ROUNDS]

"Preparing" is the task's own state: from its claim until its turn can start. The base moves before each task.
"""

import random
import sys
import time
from datetime import datetime
from statistics import median

from benchmarks.agent.rig import running_bot
from tests.support.bot import reply
from tests.support.waiting import until

FILES = 50_000


def fill(bot):
    repo, chance = bot.gitea.repo(), random.Random(1)
    clone = repo.clone(bot.folder / "source")
    words = [f"name_{number}" for number in range(3000)]
    for number in range(FILES):
        file = clone / f"package{number // 1000}" / f"module{number // 25}" / f"file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{' = '.join(chance.sample(words, 3))}\n" for _ in range(40)))
    repo.git(clone, "add", "--all")
    repo.git(clone, "-c", "gc.auto=0", "commit", "--quiet", "--message=Grow")
    repo.git(clone, "push", "--quiet")
    return repo


def prepare(bot, issue):
    issue.repo.commit({"calc.py": f"# {time.time()}\n"})
    time.sleep(2)
    task = bot.ask(issue, "look", reply())
    times = {event["action"]: datetime.fromisoformat(event["createdAt"]) for event in bot.report(task)["timeline"]}
    until(lambda: list(bot.samovar.home.glob("gitea/repositories/*/conversations/spare/ready")))
    return (times["task.running"] - times["task.preparing"]).total_seconds(), "task.setup_ran" in times


def main(rounds=5):
    with running_bot() as bot:
        repo = bot.connect(fill(bot), setupCommand="sleep 5; mkdir .venv")
        issue = repo.issue()
        print("the first task: {:.2f} s, set-up ran: {}".format(*prepare(bot, issue)))
        seconds = {"fresh clone": [], "a follow-up": [], "a new conversation": []}
        for number in range(int(rounds)):
            started = time.perf_counter()
            repo.clone(bot.folder / f"clone{number}")
            seconds["fresh clone"].append(time.perf_counter() - started)
            for name, thread in (("a follow-up", issue), ("a new conversation", repo.issue())):
                took, set_up_again = prepare(bot, thread)
                assert not set_up_again
                seconds[name].append(took)
        for name, each in seconds.items():
            ratio = median(seconds["fresh clone"]) / median(each)
            print(f"{name:19} median {median(each):.2f} s ({min(each):.2f} to {max(each):.2f}), {ratio:.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
