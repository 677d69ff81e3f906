"""Machines on loopback addresses: each an sshd with its own processes, home and mounts."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import psutil
import pytest

from tests.faults.rig import PATIENCE, kill_family, until

ROOT = Path(__file__).resolve().parents[2]
SSHD = "/usr/sbin/sshd"
INHERITED = ("RAY_", "MLFLOW_", "NO_ALBUMENTATIONS", "DO_NOT_TRACK", "AWS_", "HF_", "PYTHONPATH")
# Ray refuses to start a worker while it is kept to loopback; only that refusal is lifted.
RAY = """#!{python}
import sys, types
from ray.scripts import scripts
if sys.argv[1] == "start":
    sys.argv.append("--num-cpus=1")
    if "--head" not in sys.argv:
        sys.argv.append("--node-ip-address={address}")
        allowed = vars(scripts.ray_constants) | {{"ENABLE_RAY_CLUSTER": True}}
        scripts.ray_constants = types.SimpleNamespace(**allowed)
sys.exit(scripts.main())
"""

lacking = [tool for tool in (SSHD, "ssh", "rsync", "unshare") if not shutil.which(tool)]
equipped = pytest.mark.skipif(
    bool(lacking) or os.geteuid() != 0, reason=f"this needs root, and {lacking or 'sshd'}"
)


def is_listening(address, port):
    with socket.socket() as knock:
        return knock.connect_ex((address, port)) == 0


def write_script(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)


class Network:
    """A laptop with a project folder, and the machines that a test adds."""

    def __init__(self, folder):
        self.folder, self.project = folder, folder / "my project"
        self.project.mkdir()
        # Short, since Ray's sockets lie under it.
        self._ray_folders = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))
        self._machines = {}
        for key in ("host", "client"):
            subprocess.run(["ssh-keygen", "-qN", "", "-ted25519", "-f", folder / key], check=True)
        # ssh would look for keys in the password file's home, not in HOME. And Ray's shared
        # connections lie in /tmp, where they would lead out of these namespaces.
        options = ["-F", os.devnull, "-oControlPath=none", "-i", str(folder / "client")]
        ssh = shlex.join([shutil.which("ssh"), *options])
        write_script(folder / "bin" / "ssh", f'#!/bin/sh\nexec {ssh} "$@"\n')
        self.laptop = {**os.environ, **self._variables("laptop")}

    def add(self, address, *, is_laptop=False):
        name = "laptop" if is_laptop else address
        variables = self._variables(name) | {"NODE": address}
        home, own_bin = Path(variables["HOME"]), self.folder / f"bin-{address}"
        write_script(own_bin / "ray", RAY.format(python=sys.executable, address=address))
        variables["PATH"] = f"{own_bin}:{variables['PATH']}"
        exports = [f"export {key}={shlex.quote(value)}" for key, value in variables.items()]
        lines = ["[[ $- == *i* ]] || return", *exports, "echo a chatty bashrc\n"]
        (home / ".bashrc").write_text("\n".join(lines))
        (own_bin / "config").write_text(
            f"ListenAddress {address}\nHostKey {self.folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {self.folder}/client.pub\nStrictModes no\nUsePAM no\n"
            f"SetEnv HOME={home}\n"
        )
        # In a shared Ray folder, Ray 2.53 takes the last node that started for the driver's own.
        own = () if is_laptop else (self.project, self._ray_folders)
        hide = "".join(f"mount -t tmpfs tmpfs {shlex.quote(str(each))} && " for each in own)
        boot = f"mount -t tmpfs tmpfs /run && mkdir /run/sshd && {hide}{SSHD} -Df {own_bin}/config"
        namespaces = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self._machines[address] = psutil.Popen([*namespaces, "bash", "-c", f"{boot}; exit"])
        until(lambda: is_listening(address, 22), "sshd")

    def switch_off(self, address):
        kill_family(self._machines.pop(address))

    def close(self):
        for address in list(self._machines):
            self.switch_off(address)
        until(lambda: not is_listening("127.0.0.1", 22), "sshd to end")
        shutil.rmtree(self._ray_folders, ignore_errors=True)

    def write_cluster_file(self, workers):
        """Write the shipped file, with the list of workers and what its comments ask for."""
        text = (ROOT / "cluster.yaml").read_text().replace("ips: []", f"ips: {workers}")
        if workers and tuple(map(int, metadata.version("ray").split(".")[:2])) < (2, 61):
            self.run("ray", "get-auth-token", "--generate")
            text = text.replace("# file_mounts:", "file_mounts:")
        (self.project / "cluster.yaml").write_text(text)

    def start(self, *words, **options):
        words = list(map(str, words))
        return psutil.Popen(
            words, cwd=self.project, env=self.laptop, stdin=subprocess.DEVNULL, text=True, **options
        )

    def run(self, *words, status=0):
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
            found = self.start(*words, stdout=out, stderr=log).wait(PATIENCE)
            out.seek(0), log.seek(0)
            done = subprocess.CompletedProcess(words, found, out.read(), log.read())
        assert found == status, done.stdout + done.stderr
        return done

    def ray(self, verb):
        flags = ("--no-config-cache", "--disable-usage-stats") if verb == "up" else ()
        self.run("ray", verb, "cluster.yaml", "--yes", *flags)

    def _variables(self, name):
        home = self.folder / f"home-{name}"
        if not home.exists():
            home.mkdir()
            (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        return {key: value for key, value in os.environ.items() if key.startswith(INHERITED)} | {
            "HOME": str(home),
            "PATH": f"{self.folder}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_TMPDIR": str(self._ray_folders / name[-1]),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",
            "WITNESS": str(self.folder),
        }
