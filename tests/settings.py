"""The real settings, on a throw-away home. SAMOVAR_TEST_DATABASE_URL runs the in-process tests on PostgreSQL."""

import atexit
import os
import shutil
import tempfile

for _name in [name for name in os.environ if name.startswith("SAMOVAR_") and not name.startswith("SAMOVAR_TEST_")]:
    del os.environ[_name]
os.environ["SAMOVAR_HOME"] = tempfile.mkdtemp(prefix="samovar-test-")
os.environ["SAMOVAR_DATABASE_URL"] = os.environ.get("SAMOVAR_TEST_DATABASE_URL", "")
atexit.register(shutil.rmtree, os.environ["SAMOVAR_HOME"], ignore_errors=True)

from samovar.settings import *  # noqa: E402, F403
from samovar.settings import DATABASES, HOME  # noqa: E402

if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, as in production: an in-memory database locks differently.
    DATABASES["default"]["TEST"] = {"NAME": str(HOME / "test.db")}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
