"""A cluster's head on another machine, reached over ssh as `ray up` reaches it."""

import os
import re
import shlex
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from fairsweep.errors import InputError

SECONDS_TO_CONNECT = 15
SSH_FAILED = 255


@dataclass(frozen=True)
class Head:
    host: str
    user: str
    key: str | None = None
    proxy: str | None = None

    def ask(self, script: str) -> str:
        """Return what a shell script prints there."""
        return self._checked([*self._ssh(), self._login, script])

    def run(
        self,
        script: str,
        renamed: Mapping[str, str],
        *,
        interactive: bool = False,
        tunnel: tuple[int, int] | None = None,
    ) -> int:
        """Run a script in a login shell, show its output, and return its exit status.

        `renamed` maps the head's paths to what the output should call them. `tunnel` joins a port
        here to one there.
        """
        # The shell reads ~/.bashrc, as Ray's do. What that prints is not the command's output.
        wrapped = f"source ~/.bashrc; ({script}) >&3 2>&4"
        shell = shlex.join(["bash", "--login", "-i", "-c", wrapped])
        options = ["-L", "127.0.0.1:{}:127.0.0.1:{}".format(*tunnel)] if tunnel else []
        # With a terminal, the command ends when the connection does.
        options += ["-tt"] if interactive or tunnel else ["-n"]
        command = [*self._ssh(), *options, self._login, f"{shell} 3>&1 4>&2 >/dev/null 2>&1"]
        pipe = None if interactive else subprocess.PIPE
        with subprocess.Popen(command, stdout=pipe, stderr=pipe) as process:
            try:
                if process.stdout and process.stderr:
                    errors = (process.stderr, sys.stderr.buffer, renamed)
                    relay = threading.Thread(target=_relay, args=errors, daemon=True)
                    relay.start()
                    _relay(process.stdout, sys.stdout.buffer, renamed)
                    relay.join()
                status = process.wait()
            finally:
                process.terminate()
        if status == SSH_FAILED:
            raise self._unreachable("the connection broke.")
        return status

    def send(self, paths: Iterable[Path], folder: str, *, but: Path) -> None:
        """Copy files and folders to their own absolute paths under `folder`, sparing one."""
        spared = re.sub(r"[][*?]", "?", str(but))
        options = "--relative", "--delete", f"--exclude={spared}"
        self._rsync(*options, *map(str, paths), f"{self._place}:{folder}/")

    def fetch(self, folder: str, target: Path) -> None:
        """Copy what `folder` holds into `target`."""
        target.mkdir(parents=True, exist_ok=True)
        self._rsync(f"{self._place}:{folder}/", f"{target.absolute()}/")

    @property
    def _login(self) -> str:
        return f"{self.user}@{self.host}"

    @property
    def _place(self) -> str:
        return f"{self.user}@[{self.host}]" if ":" in self.host else self._login

    def _ssh(self) -> list[str]:
        options = {
            # As in `ray up`: a cloud gives the same address to one machine after another.
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": os.devnull,
            "IdentitiesOnly": "yes",
            "BatchMode": "yes",
            "LogLevel": "ERROR",
            "ExitOnForwardFailure": "yes",
            "ConnectTimeout": SECONDS_TO_CONNECT,
            "ServerAliveInterval": SECONDS_TO_CONNECT,
            "ProxyCommand": self.proxy,
        }
        key = ["-i", str(Path(self.key).expanduser())] if self.key else []
        return ["ssh", *key, *(f"-o{name}={value}" for name, value in options.items() if value)]

    def _rsync(self, *arguments: str) -> None:
        # rsync splits this itself, and reads a doubled quote as one.
        shell = " ".join("'" + word.replace("'", "''") + "'" for word in self._ssh())
        self._checked(["rsync", "--recursive", "--copy-links", "--times", "-e", shell, *arguments])

    def _checked(self, command: Sequence[str]) -> str:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise self._unreachable(done.stderr.strip())
        return done.stdout

    def _unreachable(self, reason: str) -> InputError:
        fix = "See that it is up, as with `ray up`. `launch --address local` runs on this machine."
        return InputError(f"cannot reach the cluster's head, {self._login}: {reason}", fix)


def _relay(source: IO[bytes], target: IO[bytes], renamed: Mapping[str, str]) -> None:
    for line in source:
        for theirs, ours in renamed.items():
            line = line.replace(os.fsencode(theirs), os.fsencode(ours))
        target.write(line)
        target.flush()
