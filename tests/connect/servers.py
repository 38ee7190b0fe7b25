"""Installs the servers that stand in for lakes and warehouses, and runs them on loopback."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from support import BIN, environment, wait_until

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tablemill"
HOME = CACHE / "servers"
HOST = "127.0.0.1"
AZURE_ACCOUNT, AZURE_KEY = "tablemill", "YSBrZXkgZm9yIHRoZSB0ZXN0IHNlcnZlcg=="
S3_KEY, S3_SECRET = "tester", "s3-test-secret"
POSTGRES_PASSWORD = "p@ss w'ord/1"
# Clients would otherwise ask the network which cloud they are in.
NO_CLOUD = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "NO_GCE_CHECK": "true",
}


def conda(package):
    return [
        [
            "micromamba",
            "create",
            "--quiet",
            "--yes",
            "--prefix",
            "{}",
            "--override-channels",
            "--channel",
            "conda-forge",
            package,
        ]
    ]


def pip(*packages):
    """In an environment of its own, since emulators pin other versions than we do."""
    uv = str(BIN / "uv")
    return [
        [uv, "venv", "--quiet", "--python", sys.executable, "{}"],
        [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", "{}/bin/python", *packages],
    ]


INSTALL_SPATIAL = """
import duckdb, pathlib, sys
duckdb.install_extension(str(next(pathlib.Path(sys.prefix).rglob("spatial.duckdb_extension"))))
"""
RECIPES = {
    "azurite": [["npm", "install", "--silent", "--prefix", "{}", "azurite@3.35.0"]],
    "seaweedfs": conda("seaweedfs=4.18"),
    "postgresql": conda("postgresql"),
    "fakesnow": pip("fakesnow[server]==0.12.1", "snowflake-connector-python<5"),
    "bqemulator": [
        *pip("bqemulator==1.4.0", "numpy", "duckdb==1.5.5", "duckdb-extension-spatial==1.5.5"),
        ["env", "HOME={}", "{}/bin/python", "-c", INSTALL_SPATIAL],
    ],
}


def installed(name):
    folder, recipe = HOME / name, RECIPES[name]
    stamp = (
        folder / f"installed-{hashlib.sha256(repr(recipe).replace(str(BIN), '').encode()).hexdigest()[:8]}"
    )
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            shutil.rmtree(folder, ignore_errors=True)
            for command in recipe:
                subprocess.run(
                    [word.replace("{}", str(folder)) for word in command],
                    check=True,
                    env=environment(PATH=f"{os.environ['PATH']}{os.pathsep}{CACHE / 'bin'}"),
                )
            stamp.touch()
    return folder


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def answers(port):
    try:
        urllib.request.urlopen(f"http://{HOST}:{port}/", timeout=5).close()
    except urllib.error.HTTPError:
        return True
    except OSError:
        return False
    return True


@contextlib.contextmanager
def running(command, is_ready, env=None, **options):
    with tempfile.TemporaryFile() as log:
        env = os.environ | NO_CLOUD | (env or {})
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=env, **options)
        try:
            wait_until(lambda: process.poll() is not None or is_ready(), seconds=180)
            assert process.poll() is None, os.pread(log.fileno(), 20_000, 0).decode()
            yield
        finally:
            process.kill()
            process.wait()


@contextlib.contextmanager
def azurite():
    [port] = free_ports(1)
    with tempfile.TemporaryDirectory() as folder:
        command = [
            installed("azurite") / "node_modules/.bin/azurite-blob",
            "--blobHost",
            HOST,
            "--blobPort",
            port,
        ]
        command += ["--location", folder, "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        with running(command, lambda: answers(port), {"AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}):
            yield f"http://{HOST}:{port}/{AZURE_ACCOUNT}"


@contextlib.contextmanager
def seaweedfs():
    """Gives the addresses of its S3 service and of its Iceberg catalog."""
    weed = installed("seaweedfs") / "bin/weed"
    names = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
    ports = dict(zip([*names, "s3.port.iceberg"], free_ports(9), strict=True))
    credentials = [{"accessKey": S3_KEY, "secretKey": S3_SECRET}]
    actions = ["Admin", "Read", "Write", "List", "Tagging"]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "s3.json")
        config.write_text(
            json.dumps({"identities": [{"name": "test", "credentials": credentials, "actions": actions}]})
        )
        command = [
            weed,
            "server",
            f"-dir={folder}",
            f"-ip={HOST}",
            f"-ip.bind={HOST}",
            "-master.telemetry=false",
        ]
        command += ["-master.volumeSizeLimitMB=1024", "-volume.max=200", "-s3", f"-s3.config={config}"]
        command += ["-master.peers=none", *(f"-{name}={port}" for name, port in ports.items())]
        with running(
            command, lambda: answers(ports["s3.port"]) and answers(ports["s3.port.iceberg"]), cwd=folder
        ):
            master = f"-master={HOST}:{ports['master.port']}.{ports['master.port.grpc']}"
            request = b"s3tables.bucket -create -name warehouse -account admin\n"
            subprocess.run(
                [weed, "shell", master], input=request, check=True, capture_output=True, timeout=120
            )
            yield f"http://{HOST}:{ports['s3.port']}", f"http://{HOST}:{ports['s3.port.iceberg']}"


@contextlib.contextmanager
def postgresql(port=None):
    programs, port = installed("postgresql") / "bin", port or free_ports(1)[0]
    # It refuses to run as root. In a user namespace it has another name, and still reaches root's files.
    as_user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        data, password = Path(folder, "data"), Path(folder, "password")
        password.write_text(POSTGRES_PASSWORD)
        setup = [
            "-D",
            data,
            "-U",
            "tester",
            f"--pwfile={password}",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run([*as_user, programs / "initdb", *setup], check=True, capture_output=True)
        command = [*as_user, programs / "postgres", "-D", data, "-h", HOST, "-p", port, "-k", "", "-F"]
        probe = [programs / "pg_isready", "-q", "-h", HOST, "-p", str(port)]
        with running(command, lambda: subprocess.run(probe).returncode == 0):
            yield port


@contextlib.contextmanager
def fakesnow():
    [port] = free_ports(1)
    with running(
        [installed("fakesnow") / "bin/fakesnow", "-s", "--host", HOST, "-p", port], lambda: answers(port)
    ):
        yield port


@contextlib.contextmanager
def bqemulator():
    """Gives the addresses of its REST API and of its Storage API."""
    folder, (rest, grpc) = installed("bqemulator"), free_ports(2)
    command = [
        folder / "bin/bqemulator",
        "start",
        "--project",
        "acme",
        "--rest-host",
        HOST,
        "--grpc-host",
        HOST,
    ]
    command += ["--rest-port", rest, "--grpc-port", grpc]
    with running(
        command, lambda: answers(rest), {"HOME": str(folder), "BQEMU_ENABLE_FORMAT_EXTENSIONS": "false"}
    ):
        yield f"http://{HOST}:{rest}", f"{HOST}:{grpc}"
