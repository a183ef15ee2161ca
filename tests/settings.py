"""The production settings with a temporary data directory. DATABASE_URL and REDIS_URL apply as usual."""

import atexit
import os
import shutil
import tempfile

os.environ["ANPR_DATA_DIR"] = tempfile.mkdtemp(prefix="anpr-tests-")
atexit.register(shutil.rmtree, os.environ["ANPR_DATA_DIR"], ignore_errors=True)
# The tests run in parallel, where idle threads of these pools would only spin.
os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1"))
for _name in ("ANPR_TIME_ZONE", "ANPR_ALLOWED_HOSTS", "ANPR_S3_URL"):
    os.environ.pop(_name, None)

from anpr_site.settings import *  # noqa: E402, F403
from anpr_site.settings import DATA_DIR, DATABASES  # noqa: E402

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test's client lists every static file
if "sqlite" in DATABASES["default"]["ENGINE"]:  # a file database, so that locking between threads matches production
    DATABASES["default"]["TEST"] = {"NAME": DATA_DIR / "test.sqlite3"}
