import json
import subprocess
import sys
from queue import Empty

import pytest
from kombu import Connection

PUBLISHERS, EACH = 4, 500
PEER = """
import json, sys
from kombu import Connection
folder, name, count = sys.argv[1:]
queue = Connection(transport="samovar.broker:Transport", transport_options={"folder": folder, "polling_interval": 0.001}
                   ).SimpleQueue("jobs", no_ack=True)
for number in range(int(count)):
    queue.put([name, number, "x" * 9000])  # more than one write
if name == "consumer":
    while (message := queue.get().payload) != "stop":
        print(json.dumps(message[:2]))
"""


@pytest.fixture
def jobs(tmp_path):
    with Connection(transport="samovar.broker:Transport", transport_options={"folder": tmp_path}) as connection:
        yield connection.SimpleQueue("jobs", no_ack=True)


def test_a_burst_from_several_publishers_reaches_two_consumers_whole_and_once(jobs, tmp_path):
    def peer(name, count):
        return subprocess.Popen([sys.executable, "-c", PEER, tmp_path, name, str(count)], stdout=subprocess.PIPE)

    consumers = [peer("consumer", 0) for _ in range(2)]
    publishers = [peer(str(name), EACH) for name in range(PUBLISHERS)]
    assert [each.wait() for each in publishers] == [0] * PUBLISHERS
    for _ in consumers:
        jobs.put("stop")
    received = [tuple(json.loads(line)) for each in consumers for line in each.communicate()[0].splitlines()]
    assert sorted(received) == [(str(name), number) for name in range(PUBLISHERS) for number in range(EACH)]


def test_a_message_that_a_power_cut_tore_is_dropped(jobs, tmp_path):
    jobs.put("whole")
    (tmp_path / "jobs" / "0-empty").touch()
    (tmp_path / "jobs" / "0-torn").write_bytes(b'{"body": "\xe4')
    assert jobs.get_nowait().payload == "whole"
    with pytest.raises(Empty):
        jobs.get_nowait()
    assert list((tmp_path / "jobs").iterdir()) == []
