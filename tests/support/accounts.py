"""Running a program as an ordinary user, when the tests are run by root.

Python, the checkout and the test's folder may lie where only root can go. So the program gets a mount namespace of its
own, in which each such folder is replaced by an open one that holds only those. The machine's permissions stay.
"""

import os
import pwd
import subprocess
import sys
from pathlib import Path

USER = "nobody"
_NEEDED = (Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[2])


def launcher(owning, *needed):
    """What to put before the command. The user comes to own that folder, and can reach the needed ones."""
    if os.geteuid():
        return []
    subprocess.run(["chown", "-R", f"{USER}:", owning], check=True)
    return ["unshare", "--mount", sys.executable, "-I", __file__, os.pathsep.join(map(str, [owning, *needed]))]


def _reveal(folders):
    opened = {folder: os.open(folder, os.O_PATH) for folder in sorted({folder.resolve() for folder in folders})}
    for folder, descriptor in opened.items():
        for each in (*folder.parents[::-1], folder):
            if each.exists() and each != folder and not each.stat().st_mode & 0o001:
                subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", each], check=True)
        if not folder.exists():
            folder.mkdir(parents=True)
            bind = ["mount", "--no-canonicalize", "--bind", f"/proc/self/fd/{descriptor}", folder]
            subprocess.run(bind, check=True, pass_fds=[descriptor])


if __name__ == "__main__":
    folders, *command = sys.argv[1:]
    owned, *needed = map(Path, folders.split(os.pathsep))
    os.umask(0o022)
    _reveal([*_NEEDED, owned, *needed])
    account = pwd.getpwnam(USER)
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    os.chdir(owned)
    os.execv(command[0], command)
