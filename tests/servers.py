"""Real database servers of the tests' own, on loopback, and a line to one that can be cut."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

PASSWORD = "s3cret#pw@1/é"  # with each mark that also divides an address


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(name):
    places = [os.environ["PATH"], *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(places))


def engine_for(url):
    return sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")


@contextmanager
def _running(prepare, start, url):
    """The two commands are made from the server's folder. Neither server will run as root."""
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "password").write_text(PASSWORD, "utf-8")
        Path(folder).chmod(0o777)
        subprocess.run(prepare(folder), check=True, capture_output=True, cwd=folder, **user)
        server = subprocess.Popen(start(folder), stderr=subprocess.DEVNULL, cwd=folder, **user)
        try:
            for _ in range(2000):
                assert server.poll() is None, "The server has stopped."
                with suppress(sa.exc.OperationalError), engine_for(url).connect():
                    break
                time.sleep(0.05)
            yield url
        finally:
            server.terminate()
            server.wait()


def postgresql():
    """Gives the URL of an administrator's connection."""
    port = free_port()
    return _running(
        lambda folder: [
            *(program("initdb"), "-D", f"{folder}/data", "-U", "ann", f"--pwfile={folder}/password"),
            *("-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"),
        ],
        lambda folder: [
            *(program("postgres"), "-D", f"{folder}/data", "-h", "127.0.0.1", "-p", str(port), "-k", ""),
            *("-F", "-c", "timezone=UTC"),
        ],
        sa.URL.create("postgresql+psycopg", "ann", PASSWORD, "127.0.0.1", port, "postgres"),
    )


def mariadb():
    port = free_port()

    def start(folder):
        grant = f"SET NAMES utf8mb4;\nGRANT ALL ON *.* TO ann@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';"
        Path(folder, "users.sql").write_text(grant, "utf-8")
        return [
            *(program("mariadbd"), "--no-defaults", f"--datadir={folder}/data", f"--socket={folder}/socket"),
            *("--bind-address=127.0.0.1", f"--port={port}", f"--init-file={folder}/users.sql", "--skip-name-resolve"),
            *("--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0", "--default-time-zone=+09:00"),
        ]

    return _running(
        lambda folder: [
            *(program("mariadb-install-db"), "--no-defaults", f"--datadir={folder}/data", "--skip-test-db"),
            "--innodb-log-file-size=8M",
        ],
        start,
        sa.URL.create("mysql+pymysql", "ann", PASSWORD.encode().decode("latin-1"), "127.0.0.1", port),
    )


@contextmanager
def line_to(port, most_sent=float("inf"), most_received=float("inf"), before_the_cut=lambda: None):
    """A port that leads to the server's. A connection is cut once so many bytes have gone either way."""

    def carry(source, sink, most):
        with suppress(OSError):
            while data := source.recv(8192):
                if (most := most - len(data)) < 0:
                    before_the_cut()
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                server = socket.create_connection(("127.0.0.1", port))
                for way in ((client, server, most_sent), (server, client, most_received)):
                    threading.Thread(target=carry, args=way, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
