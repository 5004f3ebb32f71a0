"""Real PostgreSQL, MariaDB and S3 servers on loopback, for tests and benchmarks. A test may kill and restart them.

Their programs are looked for on PATH, in `.servers/bin`, where `.ci/run` installs them, and in Debian's folder.
"""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest

HOST = "127.0.0.1"
_START_SECONDS = 120
_numbers = itertools.count()


def find_program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [
        os.environ["PATH"],
        "/usr/sbin",
        Path(__file__).resolve().parents[1] / ".servers" / "bin",
        *debian,
    ]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return found and Path(found)


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


class _Server:
    """A context manager, which keeps its files in a folder of its own and removes them."""

    program = module = install = None
    user = None  # who runs it, if not this process's user

    @classmethod
    def why_absent(cls):
        if not find_program(cls.program):
            return f"{cls.program} is not installed. `.ci/run` installs it, or run: {cls.install}"
        return None if find_spec(cls.module) else f"the Python package {cls.module} is not installed"

    def __enter__(self):
        self.folder, self.process = Path(tempfile.mkdtemp(prefix="anollm-server-")), None
        try:
            if self.user:
                shutil.chown(self.folder, self.user)
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        """On the same port, with the data that it had. It does nothing if the server is up."""
        if self.process:
            self._signal(signal.SIGCONT)
            return
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(self._command(), stdout=output, stderr=output, **self._options())
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready():
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.05)

    def kill(self):
        """As a crash would: SIGKILL for the server and all its processes."""
        if self.process:
            self.freeze()  # so that it starts no more of them
            family = self._signal(signal.SIGKILL)
            self.process.wait()
            self.process = None
            while any(map(_is_alive, family)):
                time.sleep(0.01)

    def freeze(self):
        """It takes connections and answers nothing, until `start`."""
        self._signal(signal.SIGSTOP)

    def _signal(self, number):
        family = []
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.process.pid)
            family = [parent, *parent.children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family

    def _options(self):
        return {"cwd": self.folder, "user": self.user, "env": {"HOME": str(self.folder), "TZ": "UTC"}}


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Postgres(_Server):
    """`url` and `sql` are for its newest database. `settings` go to the server, such as `fsync="on"`."""

    program, module, install = "initdb", "psycopg", "apt-get install postgresql"
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    login, password = "anollm", "s3cret-p@ss/7Qx"

    def __init__(self, **settings):
        [self.port], self.database = free_ports(1), "postgres"
        # A kill loses nothing that the system has been given, so tests need no fsync. They leave no shared memory.
        self.settings = {"fsync": "off", "dynamic_shared_memory_type": "mmap"} | settings

    @property
    def url(self):
        return f"postgresql://{self.login}:{quote(self.password, safe='')}@{HOST}:{self.port}/{self.database}"

    def connect(self, **options):
        import psycopg

        return psycopg.connect(self.url, **{"autocommit": True} | options)

    def sql(self, statement, parameters=None):
        """Returns its rows, if it has any."""
        with closing(self.connect()) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, options=""):
        name = f"test_{next(_numbers)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        self.database = name

    def _prepare(self):
        (secret := self.folder / "password").write_text(self.password)
        options = [f"--username={self.login}", f"--pwfile={secret}", "--auth=scram-sha-256", "--no-sync"]
        command = [find_program("initdb"), "data", "--encoding=UTF8", "--locale=C", *options]
        done = subprocess.run(command, capture_output=True, text=True, **self._options())
        assert not done.returncode, done.stderr

    def _command(self):
        settings = {"listen_addresses": HOST, "port": self.port, "unix_socket_directories": ""}
        options = [f"--{name}={value}" for name, value in (settings | self.settings).items()]
        return [find_program("initdb").resolve().with_name("postgres"), "-D", "data", *options]

    def _is_ready(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")


class MariaDB(_Server):
    """`url` and `sql` are for its newest database. It is set to cut or round what does not fit."""

    program, module, install = "mariadbd", "pymysql", "apt-get install mariadb-server"
    user, login, password = Postgres.user, Postgres.login, Postgres.password

    def __init__(self):
        [self.port], self.database = free_ports(1), "mysql"

    @property
    def url(self):
        return f"mysql://{self.login}:{quote(self.password, safe='')}@{HOST}:{self.port}/{self.database}"

    def sql(self, statement, parameters=None):
        """Returns its rows, if it has any."""
        import pymysql

        account = {"user": self.login, "password": self.password, "database": self.database}
        with pymysql.connect(host=HOST, port=self.port, autocommit=True, **account) as connection:
            (cursor := connection.cursor()).execute(statement, parameters)
            return list(cursor.fetchall()) if cursor.description else None

    new_database = Postgres.new_database

    def _prepare(self):
        grant = (
            f"GRANT ALL ON *.* TO {self.login}@'{HOST}' IDENTIFIED BY '{self.password}' WITH GRANT OPTION;"
        )
        (self.folder / "start.sql").write_text(grant)
        command = [
            find_program("mariadb-install-db"),
            *self._storage(),
            "--skip-test-db",
            "--skip-name-resolve",
        ]
        done = subprocess.run(command, capture_output=True, text=True, **self._options())
        assert not done.returncode, done.stderr

    def _storage(self):
        return ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=8M"]

    def _command(self):
        settings = {
            "bind-address": HOST,
            "port": self.port,
            "socket": self.folder / "socket",
            "init-file": self.folder / "start.sql",
            "skip-name-resolve": 1,
            "character-set-server": "utf8mb4",
            "sql-mode": "",
            "innodb-flush-log-at-trx-commit": 2,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        return [find_program("mariadbd"), *self._storage(), *options]

    def _is_ready(self):
        import pymysql

        with suppress(pymysql.OperationalError):
            return self.sql("SELECT 1")


class S3(_Server):
    """SeaweedFS. `environment` points any S3 client at it alone, and `files` is such a client."""

    program, module, install = "weed", "s3fs", "micromamba create -p ./.servers -c conda-forge seaweedfs"
    key, secret = "anollm-test-key", "s3cret/Key+4Zw9"
    prefix_key = "anollm-prefix-key"  # has the same secret, and may only list and read under cards/

    def __init__(self):
        names = [
            f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
        ]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint, self.bucket = f"http://{HOST}:{self.ports['s3.port']}", None

    @property
    def environment(self):
        return {
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": HOST,
        }

    @contextmanager
    def as_only_endpoint(self):
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
                patch.delenv(name)
            for name, value in self.environment.items():
                patch.setenv(name, value)
            yield

    @property
    def files(self):
        """An fsspec file system, with no cache."""
        import s3fs

        with self.as_only_endpoint():
            files = s3fs.S3FileSystem(
                key=self.key,
                secret=self.secret,
                endpoint_url=self.endpoint,
                use_listings_cache=False,
                skip_instance_cache=True,
            )
            files.connect()
        return files

    def new_bucket(self):
        self.bucket = f"test-{next(_numbers)}"
        self.files.mkdir(self.bucket)

    def _prepare(self):
        keys = [{"accessKey": self.key, "secretKey": self.secret}]
        user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]}
        keys = [{"accessKey": self.prefix_key, "secretKey": self.secret}]
        limited = {"name": "limited", "credentials": keys, "actions": ["Read:*/cards/*", "List:*/cards/*"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user, limited]}))

    def _command(self):
        options = self.ports | {
            "ip": HOST,
            "ip.bind": HOST,
            "dir": self.folder,
            "s3": "true",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 1000,  # each bucket takes several
            "volume.minFreeSpace": "10MiB",
        }
        flags = [f"-{name}={value}" for name, value in options.items()]
        return [find_program("weed"), "-logtostderr=true", "server", *flags]

    def _is_ready(self):
        with suppress(OSError):
            socket.create_connection((HOST, self.ports["s3.port"])).close()
            files = self.files
            files.makedirs("ready", exist_ok=True)
            files.pipe("ready/probe", b"ready")  # which needs the volume server too
            return True


def _running(kind):
    if reason := kind.why_absent():
        pytest.skip(reason)
    with kind() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    yield from _running(Postgres)


@pytest.fixture(scope="session")
def mariadb_server():
    yield from _running(MariaDB)


@pytest.fixture(scope="session")
def s3_server():
    yield from _running(S3)


@pytest.fixture
def postgres(postgres_server):
    """The server, up, with a new empty database."""
    postgres_server.start()
    postgres_server.new_database()
    return postgres_server


@pytest.fixture
def mariadb(mariadb_server):
    """Likewise."""
    mariadb_server.start()
    mariadb_server.new_database()
    return mariadb_server


@pytest.fixture
def s3(s3_server):
    """The server, up, with a new empty bucket, and the environment set so that a client reaches nothing else."""
    with s3_server.as_only_endpoint():
        s3_server.start()
        s3_server.new_bucket()
        yield s3_server
