"""`samovar demo` as a person starts it, and a watch on all that it starts."""

import os
import pty
import re
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import accounts, tools
from tests.support.server import STOCK_PATH, is_alive
from tests.support.waiting import until

#: The commands of the demo's page.
IN_A_CHECKOUT, SCRIPTED, WITH_A_PROVIDER = "make demo", "samovar demo", "samovar demo --preset deepseek"


class Demo:
    def __init__(self, folder):
        #: The user's home, their folder for temporary files, and where they are.
        self.home, self.temporary, self.cwd = self.folders = [folder / name for name in ("home", "tmp", "work")]
        for each in self.folders:
            each.mkdir()
        for each in (folder, self.temporary):
            each.chmod(0o755)  # for the user that root's Gitea runs as
        path = f"{STOCK_PATH}:{tools.ROOT / 'gitea/bin'}"
        self.env = {"PATH": path, "HOME": str(self.home), "TMPDIR": str(self.temporary)}
        self.folder, self.launcher = folder, []
        self.process = self.keyboard = None
        self.seen = set()
        self._output = b""

    def hand_to_an_ordinary_user(self, *needed):
        self.launcher = accounts.launcher(self.folder, *needed)

    def start(self, command, *, programs="", terminal=False, **environment):
        self.keyboard, theirs = pty.openpty() if terminal else os.pipe()
        self.process = subprocess.Popen(
            [*self.launcher, "/bin/sh", "-c", f'cd "$0" && exec {command}', self.cwd],
            env=self.env | {"PATH": f"{programs}:{self.env['PATH']}".lstrip(":")} | environment,
            stdin=theirs if terminal else subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def output(self):
        return self._output.decode(errors="replace").replace("\r\n", "\n")

    def wait_for(self, condition, what):
        def met():
            is_over = not self._reader.is_alive()
            self.processes()
            found = condition()
            assert found or not is_over, f"the demo ended before {what}:\n{self.output}"
            return found

        return until(met, what, timeout=400, every=0.2)

    def says(self, pattern):
        return self.wait_for(lambda: re.search(pattern, self.output), pattern)

    def press_enter(self, to):
        self.says(f"Press Enter to {to}")
        os.write(self.keyboard, b"\n")

    def processes(self):
        found = []
        with suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                found = psutil.Process(self.process.pid).children(recursive=True)
        self.seen.update(found)
        return found

    def listening(self):
        """The addresses of its processes."""
        found = set()
        for process in [psutil.Process(self.process.pid), *self.processes()]:
            with suppress(psutil.Error):
                found |= {each.laddr for each in process.net_connections("tcp") if each.status == "LISTEN"}
        return found

    def end(self):
        """Its exit status, once it has ended and left nothing behind."""
        self.wait_for(lambda: not self._reader.is_alive(), "its end")
        status = self.process.wait()
        assert "Traceback" not in self.output, self.output
        assert list(filter(is_alive, self.seen)) == []
        assert [path for each in self.folders for path in each.iterdir()] == []
        return status

    def _read(self):
        with suppress(OSError):  # a terminal's way to say that it has closed
            while more := os.read(self.keyboard, 65536):
                self._output += more


@contextmanager
def new_demo():
    # Not under pytest's folder, which the user that root's Gitea runs as cannot enter.
    demo = Demo(Path(tempfile.mkdtemp(prefix="samovar-person-")))
    try:
        yield demo
    finally:
        if demo.process:
            demo.processes()
            demo.process.kill()
            for process in demo.seen:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            demo.process.wait()
            os.close(demo.keyboard)
            print(demo.output)
        shutil.rmtree(demo.folder, ignore_errors=True)
