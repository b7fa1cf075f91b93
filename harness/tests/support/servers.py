"""Real MinIO and PostgreSQL servers, on loopback."""

import base64
import os
import pwd
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import boto3
import psycopg
import pytest
from botocore.config import Config

from lastrites.child_process import SupervisedProcess
from lastrites.target.aws import AWS_ERRORS, Aws
from lastrites.tools import CACHE_VARIABLE, cache_dir, package_prefix
from tests.support.cli import wait_until

AS_NOBODY = "import os, sys; os.setuid(int(sys.argv[1])); os.execv(sys.argv[2], sys.argv[2:])"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(server, attempt, errors):
    def answers():
        assert server.running(), server.output()
        try:
            attempt()
        except errors:
            return False
        return True

    wait_until(answers)


@contextmanager
def minio(folder):
    """Yields its root user. Its one SSE-KMS key is `k1`."""
    program = package_prefix("minio-server", "2025.01.20.14.49.07") / "bin" / "minio"
    address, user, password = f"127.0.0.1:{free_port()}", "administrator", secrets.token_hex(16)
    environment = {
        "HOME": str(folder),
        "PATH": os.defpath,
        "MINIO_ROOT_USER": user,
        "MINIO_ROOT_PASSWORD": password,
        "MINIO_KMS_SECRET_KEY": f"k1:{base64.b64encode(secrets.token_bytes(32)).decode()}",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    server = SupervisedProcess(
        [str(program), "server", "--address", address, str(folder / "data")], environment
    )
    try:
        session = boto3.Session(user, password, region_name="us-east-1")
        impatient = Config(retries={"total_max_attempts": 1})
        first = Aws(session, endpoint_url=f"http://{address}", config=impatient)
        wait_for(server, first.client("s3").list_buckets, AWS_ERRORS)
        yield Aws(session, endpoint_url=f"http://{address}")
    finally:
        server.stop()


@contextmanager
def postgres():
    """Yields the URL of its superuser, to which a database's name can be added."""
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        folder, launcher = Path(scratch), []
        if os.geteuid() == 0:
            # PostgreSQL refuses root, and its own path is built in, so it is installed where others can go.
            nobody = pwd.getpwnam("nobody").pw_uid
            os.chown(folder, nobody, -1)
            for downloads in ("packages", "repodata"):
                (cache_dir() / downloads).mkdir(parents=True, exist_ok=True)
                (folder / downloads).symlink_to(cache_dir() / downloads)
            patch.setenv(CACHE_VARIABLE, scratch)
            launcher = [sys.executable, "-c", AS_NOBODY, str(nobody)]
        prefix = package_prefix("postgresql", "18.6")
        patch.undo()
        data, port, environment = str(folder / "data"), free_port(), {"PATH": os.defpath, "TZ": "UTC0"}
        initdb = [str(prefix / "bin/initdb"), "-D", data, "-U", "owner", "-A", "trust", "--no-sync"]
        made = subprocess.run([*launcher, *initdb], env=environment, cwd=folder, capture_output=True)
        assert made.returncode == 0, made.stderr.decode()
        settings = ["-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        settings += ["-c", "dynamic_shared_memory_type=mmap"]
        server = SupervisedProcess([*launcher, str(prefix / "bin/postgres"), *settings], environment)
        url = f"postgresql://owner@127.0.0.1:{port}/"
        try:
            wait_for(server, lambda: psycopg.connect(url + "postgres").close(), psycopg.OperationalError)
            yield url
        finally:
            # A clean stop, since a killed server leaves its shared memory behind.
            stop = [str(prefix / "bin/pg_ctl"), "stop", "-D", data, "-m", "immediate"]
            subprocess.run([*launcher, *stop], env=environment, cwd=folder, capture_output=True)
            server.stop()
