"""A SuperLink and SuperNodes on 127.0.0.1, with TLS and node authentication as docs/flower.md sets them up."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sysconfig
import time
from contextlib import suppress
from pathlib import Path

PATIENCE = 900


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
        self.environment = inherited | {
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "NO_PROXY": "*",
            "no_proxy": "*",
            "OMP_NUM_THREADS": "1",
            "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        }
        self.port = _free_port()

    def start_link(self):
        self.call(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes -days 365"
            " -subj /CN=superlink -addext subjectAltName=IP:127.0.0.1 -keyout link.key -out link.pem"
        )
        (self.folder / "cli").mkdir()
        (self.folder / "cli" / "config.toml").write_text(
            f'[superlink]\ndefault = "test"\n[superlink.test]\naddress = "127.0.0.1:{self.port}"\n'
            f"root-certificates = {json.dumps(str(self.folder / 'link.pem'))}\n"
        )
        self._start(
            "link",
            f"flower-superlink --host 127.0.0.1 --port {self.port} --disable-runtime-dependency-installation"
            " --ssl-ca-certfile link.pem --ssl-certfile link.pem --ssl-keyfile link.key"
            " --enable-supernode-auth --database link.db",
        )
        self.wait("the SuperLink to listen", self._listening)

    def register(self, party):
        """Make the party's key, and return the node id that the SuperLink gives it."""
        self.call(f"ssh-keygen -q -t ecdsa -b 384 -N '' -C party -f party{party}.key")
        return int(json.loads(self.call(f"flwr supernode register party{party}.key.pub --format json"))["node-id"])

    def start_node(self, party, parties):
        self._start(
            f"party{party}",
            f"flower-supernode --superlink 127.0.0.1:{self.port} --host 127.0.0.1 --port {_free_port()}"
            f" --root-certificates link.pem --auth-supernode-private-key party{party}.key"
            f" --node-config 'partition-id={party} num-partitions={parties}'",
        )

    def wait_for_node(self, party, node):
        self.wait(f"party {party} to connect", lambda: f"SuperNode ID: {node}" in self.log(f"party{party}"))

    def submit(self, app, config):
        self._start("cli", f"flwr run {shlex.quote(str(app))} --stream --run-config {shlex.quote(config)}")

    def finish(self):
        """Wait for the submitted run, and return its output."""
        self.wait("the run to end", lambda: self.processes["cli"].poll() is not None)
        del self.processes["cli"]
        return self.log("cli")

    def call(self, command):
        done = subprocess.run(shlex.split(command), **self._place("cli"), capture_output=True, timeout=PATIENCE)
        assert done.returncode == 0, (command, done.stdout, done.stderr)
        return done.stdout

    def wait(self, what, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            ended = [name for name, process in self.processes.items() if process.poll() is not None]
            if condition():
                return
            if ended or time.monotonic() > deadline:
                logs = "\n".join(f"--- {name}\n{self.log(name)[-3000:]}" for name in self.processes)
                raise AssertionError(f"gave up waiting for {what}; ended: {ended}\n{logs}")
            time.sleep(0.1)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def kill(self, name):
        """End the process and all that it started, with no chance to say goodbye."""
        process = self.processes.pop(name)
        # The SuperLink's SuperExec leads a process group of its own.
        for leader in [process.pid, *_children(process.pid)]:
            with suppress(ProcessLookupError):
                os.killpg(leader, signal.SIGKILL)
        process.wait()

    def close(self):
        for name in list(self.processes):
            self.kill(name)

    def _place(self, name):
        environment = self.environment | {"FLWR_HOME": str(self.folder / name)}
        return {"cwd": self.folder, "env": environment, "stdin": subprocess.DEVNULL}

    def _start(self, name, command):
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                shlex.split(command), **self._place(name), stdout=log, stderr=log, start_new_session=True
            )

    def _listening(self):
        return f"running on https://127.0.0.1:{self.port}" in self.log("link")


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _children(parent):
    """Found on Linux alone. Elsewhere, a SuperExec ends by itself once its parent has."""
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{parent}\n" in status.read_text(errors="replace"):
                children.append(int(status.parent.name))
    return children
