"""The demo's five steps. Each reports what Gitea and Samovar answered, so it holds for a real model too."""

import re
import shlex
import sys
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from samovar.core.errors import SamovarError
from samovar.demo.gitea import BOT, PERSON, REPOSITORY, Gitea
from samovar.demo.installation import Installation
from samovar.demo.model import FIX_REQUEST, REVIEW_REQUEST, Json

SAMPLES = Path(__file__).with_name("samples")
CHECK = "sh test.sh"
TASK_SECONDS = 1800
_REPO = f"repos/{REPOSITORY}"
_DISCOUNT = "# Usage: sh discount.sh CENTS PERCENT\necho $(($1 - $1 / 100 * $2))\n"
_ANSWERED = ("succeeded", "succeeded_with_rest_fallback", "waiting_user")
_UNDER_WAY = ("queued", "preparing", "running", "verifying_reply", "aborting", "retry_wait")


@dataclass
class Tour:
    gitea: Gitea
    samovar: Installation
    say: Callable[[str], None]
    #: Waits for the person, if there is one. It is given what Enter will do.
    pause: Callable[[str], None]
    started: float

    def lead(self) -> None:
        self.connect()
        self.show_sign_ins()
        self.pull_request(self.mention())
        self.pause("ask for a review")
        self.review()
        self.pause("see an approval")
        self.approval()
        self.pause("search old sessions")
        self.search()
        self.show_records()

    def connect(self) -> None:
        connection = {"url": self.gitea.url, "token": self.gitea.bot_token, "language": "en"}
        self.samovar.post("gitea/repositories/connect/", repositories=[REPOSITORY], **connection)
        [repository] = self.samovar.get("gitea/repositories/")["results"]
        self.samovar.request("PATCH", f"gitea/repositories/{repository['id']}/", json={"checkCommand": CHECK})

    def show_sign_ins(self) -> None:
        self.say("\nOpen these in a browser on this machine. They work until the demo ends.")
        self.say(f"  Gitea:   {self.gitea.url}/user/login (user {PERSON}, password {self.gitea.password})")
        self.say(f"  Console: {self.samovar.url}/ (user admin, password {self.samovar.password})")

    def mention(self) -> Json:
        self.say("\n1. A mention")
        body = f"`sh price.sh 1205` prints 12.5, but the price is 12.05.\n\n@{BOT} {FIX_REQUEST}"
        issue = self.gitea.post(f"{_REPO}/issues", title="12.05 is printed as 12.5", body=body)
        self.say(f"  {PERSON} opens an issue in {REPOSITORY}, and mentions the bot:")
        self._quote(body)
        self.say(f"  Issue: {issue['html_url']}")
        return self._answered_task(issue["number"])

    def pull_request(self, task: Json) -> None:
        self.say("\n2. A checked pull request")
        if not task["pullRequestUrl"]:
            return self.say("  The model proposed no change, so there is no pull request. Its answer is above.")
        pull = self.gitea.get(f"{_REPO}/pulls/{task['pullRequestUrl'].rpartition('/')[2]}")
        checks = self.gitea.wait_for(lambda: self._checks(pull["head"]["sha"]), "the check's status")
        self.say(f"  The bot opened #{pull['number']}: {pull['title']}")
        self.say(f"  Samovar itself ran `{CHECK}` on that commit, in a fresh sandbox.")
        self.say(f"  samovar/check: {checks[0]['status']}")
        self.say(f"  Pull request: {pull['html_url']}")
        return self.say(f"  The demo reached it {time.monotonic() - self.started:.0f} seconds after it started.")

    def review(self) -> None:
        self.say("\n3. A review")
        self.gitea.commit({"discount.sh": _DISCOUNT}, "Add discounts", new_branch="discounts")
        body = f"@{BOT} {REVIEW_REQUEST}"
        pull = self.gitea.post(f"{_REPO}/pulls", title="Add discounts", body=body, head="discounts", base="main")
        self.say(f"  {PERSON} opens a pull request that has a mistake in it, and asks:")
        self._quote(body)
        self._answered_task(pull["number"])
        reviews = f"{_REPO}/pulls/{pull['number']}/reviews"
        for review in self.gitea.get(reviews):
            self.say("  The bot's review says:")
            self._quote(review["body"])
            for comment in self.gitea.get(f"{reviews}/{review['id']}/comments"):
                self.say(f"  On line {comment['position']} of {comment['path']}:")
                self._quote(comment["body"])
        self.say(f"  Review: {pull['html_url']}")

    def approval(self) -> None:
        self.say("\n4. An approval")
        self.say("  The demo puts a small MCP server behind the tool hub, and marks its tool shop.refund as high-risk.")
        command = shlex.join([sys.executable, "-m", "samovar.demo.shop"])
        upstream = self.samovar.post("upstreams/", name="shop", command=command, timeout=120)
        if upstream["error"]:
            raise SamovarError("demo_failed", "The demo's MCP server did not start.", hint=upstream["error"])
        offered = self.samovar.get("upstream-tools/", upstream="shop")["results"]
        [tool] = [each for each in offered if each["code"] == "shop.refund"]
        self.samovar.post(f"upstreams/{upstream['id']}/enable/")
        self.samovar.request("PATCH", f"upstream-tools/{tool['id']}/", json={"risk": "HIGH"})
        as_agent = {"Authorization": f"Bearer {self.samovar.new_token('support-agent', 'capability:*')}"}
        call = {"arguments": {"order": 1042, "cents": 1205}}
        held = self.samovar.request("POST", "capabilities/shop.refund/invoke/", json=call, headers=as_agent)
        self.say(f"  The token support-agent calls it. The call waits for an admin ({held['status']}).")
        self.say(f"  Approvals: {self.samovar.url}/admin/capabilities/approval/")
        self.pause("approve it, or first approve or reject it yourself on that page")
        path = f"approvals/{held['approvalId']}/"
        if self.samovar.get(path)["state"] == "pending":
            self.say("  The demo approves it as the admin.")
            self.samovar.post(f"{path}approve/", reason="Approved by the demo.")
        settled = self.samovar.wait_for(lambda: self._settled(path), "the approved call")
        self.say(f"  The call's state is now: {settled['state']}")
        for block in (settled["result"] or {}).get("content") or []:
            self._quote(block.get("text", ""))

    def search(self) -> None:
        self.say("\n5. A search")
        self.say("  The demo adds sample logs of Claude Code and Codex. They were written for it, and are not real.")
        self.samovar.post("memory/sources/", path=str(SAMPLES / "sessions"))
        for query in ("charged twice", "前导零"):
            hits = self.samovar.wait_for(partial(self._hits, query), "the sample sessions to be indexed")
            self.say(f'  A search for "{query}" finds this in a session of {hits[0]["tool"]}:')
            self._quote(hits[0]["text"])
            self.say(f"  Search: {self.samovar.url}/admin/memory_search/session/search/?{urlencode({'query': query})}")

    def show_records(self) -> None:
        self.say("\nThe console has a record of all this.")
        self.say(f"  Who did what: {self.samovar.url}/admin/core/auditevent/")
        self.say(f"  Why the bot did or did not answer a comment: {self.samovar.url}/admin/gitea_agent/delivery/")

    def _answered_task(self, number: int) -> Json:
        def newest() -> Json | None:
            return next(iter(self.samovar.get("gitea/tasks/", number=number)["results"]), None)

        def ended() -> Json | None:
            latest = self.samovar.get(f"gitea/tasks/{task['id']}/")
            if latest["state"] == "retry_wait" and latest["message"] not in reported:
                reported.add(latest["message"])
                self.say(f"  Samovar will try again: {latest['message']}")
            return None if latest["state"] in _UNDER_WAY else latest

        reported: set[str] = set()
        task = self.samovar.wait_for(newest, "the mention to become a task")
        self.say(f"  Codex is working on it. Task: {self.samovar.url}/admin/gitea_agent/task/{task['id']}/change/")
        task = self.samovar.wait_for(ended, "the task to end", TASK_SECONDS)
        if task["state"] not in _ANSWERED:
            hint = "\n".join(filter(None, [task["errorDetail"], task["hint"]]))
            raise SamovarError("demo_failed", f"The task ended as {task['state']}. {task['message']}", hint=hint)
        for comment in self.gitea.get(f"{_REPO}/issues/{number}/comments"):
            if "<!-- samovar:final " in comment["body"]:
                self.say("  The bot answers:")
                self._quote(comment["body"])
        return task

    def _checks(self, commit: str) -> list[Json]:
        statuses = self.gitea.get(f"{_REPO}/commits/{commit}/status")["statuses"] or []
        return [each for each in statuses if each["context"] == "samovar/check" and each["status"] != "pending"]

    def _settled(self, path: str) -> Json | None:
        approval = self.samovar.get(path)
        return None if approval["state"] in ("pending", "approved", "running") else approval

    def _hits(self, query: str) -> Any:
        return self.samovar.get("memory/search/", query=query)["hits"]

    def _quote(self, text: str) -> None:
        """Without Samovar's hidden markers, and without what a terminal would take for a command."""
        for line in re.sub(r"<!--.*?-->|</?sub>", "", text, flags=re.DOTALL).splitlines():
            for part in textwrap.wrap("".join(filter(str.isprintable, line)), 100, break_long_words=False):
                self.say(f"    | {part}")
