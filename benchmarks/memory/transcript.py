"""Opening a hit's transcript in a session of 50,000 events, against one of 500.

    .venv/bin/python -m benchmarks.memory.transcript

The long session is the short one a hundred times over, so both pages show the same events. They take turns in one
process, and a page's cost is its median CPU time.
"""

import html
import os
import re
import statistics
import tempfile
import time
from pathlib import Path

import django

from benchmarks.memory.corpus import START, Writer, claude_records
from memory_search.tests.logs import write

SHORT, LONG = 500, 50_000
ROUNDS = 30


def places(length):
    """Where the words to find are planted: each at the same one of the 500 events, in either session."""
    return {"start": 50, "middle": length // 2 // SHORT * SHORT + 250, "end": length - 70}


def main(folder):
    from django.core.management import call_command
    from django.test import Client

    from samovar.core.models import User

    writer = Writer(seed=1)
    said = list(writer.events(SHORT))
    for length in (SHORT, LONG):
        planted = {seq: f" needle{length}{place}" for place, seq in places(length).items()}
        repeated = enumerate(said * (length // SHORT))
        events = [(START + 1000 * seq, kind, text + planted.get(seq, "")) for seq, (kind, text) in repeated]
        session = writer.uuid()
        write(folder / "logs" / f"{session}.jsonl", claude_records(writer, session, "/home/dev/shop", events))
    call_command("sessions", "add", str(folder / "logs"))
    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.create_superuser("admin"))

    def link_to(word):
        found = client.get("/admin/memory_search/session/search/", {"query": word}).text
        return html.unescape(re.search(r'class="m-hit[^"]*" href="([^"#]+)', found)[1])

    def cost(link):
        start = time.process_time()
        assert "<mark>needle" in client.get(link).text
        return 1000 * (time.process_time() - start)

    for place in places(SHORT):
        links = [link_to(f"needle{length}{place}") for length in (SHORT, LONG)]
        rounds = [[cost(link) for link in links] for _ in range(ROUNDS)]
        short, long = map(statistics.median, zip(*rounds, strict=True))
        print(f"{place:6} {SHORT} events {short:5.1f} ms   {LONG:,} events {long:5.1f} ms   {long / short:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"SAMOVAR_HOME": f"{scratch}/home", "SAMOVAR_DATABASE_URL": "", "SAMOVAR_REDIS_URL": ""}
        os.environ |= {"SAMOVAR_LOG_LEVEL": "WARNING", "DJANGO_SETTINGS_MODULE": "samovar.settings"}
        django.setup()
        main(Path(scratch))
