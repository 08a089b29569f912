"""Just enough of a Gitea Actions runner to give a real Gitea a failed job with a log."""

from datetime import UTC, datetime

import httpx2

from tests.support.waiting import until


class Runner:
    def __init__(self, repo):
        self.url, self.headers = f"{repo.gitea.url}/api/actions/runner.v1.RunnerService", {}
        token = repo.api("POST", "/actions/runners/registration-token")["token"]
        me = self.call("Register", name="runner", token=token, labels=["linux"], version="v1")["runner"]
        self.headers = {"x-runner-uuid": me["uuid"], "x-runner-token": me["token"]}

    def call(self, method, **fields):
        response = httpx2.post(f"{self.url}/{method}", json=fields, headers=self.headers, timeout=120)
        assert response.is_success, response.text
        return response.json()

    def fail_next_job(self, lines, result="RESULT_FAILURE"):
        task = until(lambda: self.call("FetchTask").get("task"), "a job", every=0.3)
        now = datetime.now(UTC).isoformat()
        self.call("UpdateLog", taskId=task["id"], rows=[{"time": now, "content": line} for line in lines], noMore=True)
        self.call("UpdateTask", state={"id": task["id"], "result": result, "stoppedAt": now})
