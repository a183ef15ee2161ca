"""Real processes for tests: `anpr serve` with its own data directory and database, Postgres and Redis."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import requests

ANPR_COMMAND = [sys.executable, "-m", "anpr_site"]
PASSWORD = "a long test password"
MAX_POLL_INTERVAL_SECONDS = 0.4


def wait_until(condition, timeout_seconds=90, interval_seconds=0.05):
    """Polls `condition` and returns its first truthy result. Fails after `timeout_seconds`."""
    start_time = time.monotonic()
    while not (result := condition()):
        elapsed_seconds = time.monotonic() - start_time
        assert elapsed_seconds < timeout_seconds, f"condition is still false after timeout_seconds={timeout_seconds}"
        # Backs off, or polling would take CPU time from the work that it waits for.
        time.sleep(max(interval_seconds, min(elapsed_seconds / 5, MAX_POLL_INTERVAL_SECONDS)))
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def have_exited(processes):
    with suppress(psutil.NoSuchProcess):
        return all(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE for process in processes)
    return False


def find_inference_server(parent):
    def find_child():
        with suppress(psutil.NoSuchProcess):
            return next(
                (child for child in parent.children() if "recognition.engine.inference.server" in child.cmdline()), None
            )

    return wait_until(find_child)


class PostgresServer:
    """A private server that a test may stop."""

    def __init__(self, directory):
        self.directory, self.port = directory, find_free_port()
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"
        self.user = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(directory, self.user)
        self._run_tool(
            "initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"
        )

    def _run_tool(self, name, *arguments, check=True):
        executable = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
        command = [executable, "-D", self.directory, *arguments]
        subprocess.run(command, user=self.user, cwd="/", stdout=subprocess.DEVNULL, check=check)

    def start(self):
        options = f"-p {self.port} -k {self.directory} -c listen_addresses=127.0.0.1 -c fsync=off"
        self._run_tool("pg_ctl", "-l", self.directory / "log", "-o", options, "start")

    def stop_immediately(self):
        self._run_tool("pg_ctl", "-m", "immediate", "stop", check=False)


@contextmanager
def run_postgres():
    with tempfile.TemporaryDirectory() as directory:
        postgres = PostgresServer(Path(directory))
        try:
            postgres.start()
            yield postgres
        finally:
            postgres.stop_immediately()


class RedisServer:
    def __init__(self):
        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        command = [shutil.which("redis-server"), "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()


@cache
def _create_template_directory():
    """Returns a temporary directory with migrated SQLite files. The cache keeps it until the process exits."""
    directory = tempfile.TemporaryDirectory(prefix="anpr-template-")
    site = Site(Path(directory.name), {"DATABASE_URL": "", "REDIS_URL": ""})
    site.run_python("from anpr_site.maintenance import first_run; first_run.prepare_site()")
    return directory


class Site:
    def __init__(self, directory, environment):
        self.directory, self.processes, self.command = directory, [], ANPR_COMMAND
        self.environment = {**os.environ, "ANPR_DATA_DIR": str(directory / "data"), **environment}
        self.environment.pop("DJANGO_SETTINGS_MODULE", None)

    def copy_template_database(self):
        """Spares a new site on SQLite its migrations, which take seconds."""
        (self.directory / "data").mkdir(0o700, parents=True)
        for path in Path(_create_template_directory().name, "data").glob("*.sqlite3*"):
            shutil.copy(path, self.directory / "data")
        return self

    def run_command(self, *arguments, **environment):
        return subprocess.run(
            [*self.command, *map(str, arguments)], env=self.environment | environment, capture_output=True, text=True
        )

    def run_python(self, code):
        """Runs code against this site's database, with every model imported, and returns what it prints."""
        result = self.run_command("shell", "--verbosity=0", "-c", code)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def start_process(self, *arguments):
        log = self.directory / f"{len(self.processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen([*self.command, *arguments], env=self.environment, stdout=file, stderr=file)
        self.processes.append(process)
        wait_until(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None)
        self.output = log.read_text()
        assert process.poll() is None, self.output
        return process

    def start_server(self, *arguments, command="serve", workers=1):
        """Runs `command` on a free port. `workers` None selects the default worker count."""
        count = [] if workers is None else ["--workers", str(workers)]
        self.server = self.start_process(command, "--port", "0", *count, *arguments)
        self.url = re.search(r"Serving at (\S+)", self.output)[1]
        self.setup_link = next(iter(re.findall(r"\S+/setup/\S+", self.output)), None)
        return self

    def add_user(self, role):
        self.run_python(f"User.objects.create_user({role!r}, password={PASSWORD!r}, role={role!r})")

    def log_in(self, page, role):
        page.goto(f"{self.url}/login/")
        page.get_by_label("Username").fill(role)
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "/login/" not in url)

    def create_session(self, role):
        """Returns a `requests` session that is authenticated as the user named `role`."""
        client, page = requests.Session(), f"{self.url}/login/"
        client.trust_env = False
        client.get(page)
        client.post(page, {"username": role, "password": PASSWORD, "csrfmiddlewaretoken": client.cookies["csrftoken"]})
        return client

    def create_api_session(self, role="guard"):
        self.api = requests.Session()
        self.api.trust_env = False
        self.api.headers["Authorization"] = (
            "Token " + self.run_command("key", "tests", "--role", role).stdout.splitlines()[-1]
        )
        return self

    def upload_photo(self, data, **fields):
        response = self.api.post(f"{self.url}/api/v1/photos/", files={"image": ("car.jpg", data)}, data=fields)
        assert response.ok, response.text
        return response.json()["id"]

    def get_photo(self, pk):
        return self.api.get(f"{self.url}/api/v1/photos/{pk}/").json()

    def wait_for_result(self, pk):
        return wait_until(lambda: (photo := self.get_photo(pk))["status"] != "queued" and photo)

    def list_workers(self):
        return psutil.Process(self.server.pid).children()

    def stop(self):
        for process in self.processes:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()


@contextmanager
def _create_database():
    """A new Postgres database when the tests run on Postgres."""
    url = os.environ.get("DATABASE_URL", "")
    if not url.startswith("postgres"):
        yield {"DATABASE_URL": ""}
        return
    name = f"anpr_test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            yield {"DATABASE_URL": urlsplit(url)._replace(path=name).geturl()}
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def run_redis():
    redis = RedisServer()
    redis.start()
    try:
        yield redis
    finally:
        redis.kill()


@contextmanager
def create_site(directory, redis=None, *, use_template=True):
    """Yields a Site. If REDIS_URL is set, it gets a private Redis so that sites do not share queues.

    Without `use_template`, its data directory does not exist yet.
    """
    if os.environ.get("REDIS_URL") and not redis:
        with run_redis() as redis, create_site(directory, redis, use_template=use_template) as site:
            yield site
        return
    with _create_database() as environment:
        site = Site(directory, environment | {"REDIS_URL": redis.url if redis else ""})
        if use_template and not environment["DATABASE_URL"]:
            site.copy_template_database()
        try:
            yield site
        finally:
            site.stop()
