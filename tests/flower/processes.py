"""A real SuperLink and SuperNodes on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for file in lists for child in file.read_text().split()]


class Deployment(contextlib.AbstractContextManager):
    def __init__(self, folder):
        self.folder, self.processes, self.port = folder, [], free_port()
        self.address = f"127.0.0.1:{self.port}"
        (folder / "home-run").mkdir()
        connection = f'[superlink.loopback]\naddress = "{self.address}"\ninsecure = true\n'
        (folder / "home-run" / "config.toml").write_text(connection)
        # With this file in HOME, Ray does not ask cloud metadata services where it runs.
        (folder / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")

    def __exit__(self, *_):
        for process in self.processes:
            if process.returncode is not None:
                continue  # its id may belong to someone else by now
            # The SuperLink's child, which runs the ServerApp, leads a group of its own.
            for leader in (process.pid, *children(process.pid)):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(leader, signal.SIGKILL)
            process.wait()

    def start(self, name, *command):
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.folder),
            "FLWR_HOME": str(self.folder / f"home-{name}"),
            "OMP_NUM_THREADS": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, start_new_session=True
            )
        self.processes.append(process)
        return process

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def wait_until(self, condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"timed out; the logs are in {self.folder}"
            time.sleep(0.1)

    def start_link(self, *options):
        options += ("--insecure", "--disable-runtime-dependency-installation")
        self.start("link", "flower-superlink", "--host", "127.0.0.1", "--port", self.port, *options)
        self.wait_until(lambda: "Uvicorn running" in self.log("link"))

    def start_node(self, name, app, **config):
        return self.start(
            name,
            *("vfefl", "supernode", "--app", app, "--insecure", "--superlink", self.address),
            *("--host", "127.0.0.1", "--port", free_port(), "--node-config", settings(config)),
        )

    def wait_for_node(self, name):
        self.wait_until(lambda: "SuperNode ID" in self.log(name))

    def submit(self, app, *options, **config):
        options += ("--stream", "--run-config", settings(config))
        return self.start("run", "flwr", "run", app, "loopback", *options)


def settings(config):
    def toml(value):
        return str(value).lower() if isinstance(value, int) else f"'{value}'"

    return " ".join(f"{key.replace('_', '-')}={toml(value)}" for key, value in config.items())
