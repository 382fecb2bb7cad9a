"""Starting programs, waiting for conditions, and leaving nothing behind."""

import contextlib
import os
import pathlib
import signal
import socket
import subprocess
import tempfile
import time

from .environment import patience


def wait_until(condition, what="the condition", timeout=30):
    """Polls until condition() is true, and returns that value."""
    deadline = time.monotonic() + patience(timeout)
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(patience(0.01))
    return value


def companions(pid, name):
    """The processes of that name that hearth has started, each from a thread of the same name."""
    found = []
    for thread in pathlib.Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            if (thread / "comm").read_text() == f"{name}\n":
                found += map(int, (thread / "children").read_text().split())
    return found


_PORTS_GIVEN = set()


def free_port():
    """Never the same one twice, since a server may be given several before it binds any."""
    while True:
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            port = listener.getsockname()[1]
        if port not in _PORTS_GIVEN:
            _PORTS_GIVEN.add(port)
            return port


def wait_for_port(port, process=None, timeout=60):
    """Waits until a loopback port accepts connections; fails at once if `process` exits."""
    def accepts():
        assert not process or process.running(), f"the server exited:\n{process.stdout}{process.stderr}"
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    wait_until(accepts, f"port {port}", timeout)


def _environment(overrides):
    # Under `sudo scripts/test`, hearth would otherwise run every workload as the person who typed it.
    # And where the tests run in a pod, nothing of theirs is to find that cluster, nor anybody's debuginfod.
    inherited = {name: value for name, value in os.environ.items()
                 if not name.startswith(("SUDO_", "KUBE", "DEBUGINFOD_"))}
    merged = {**inherited, **(overrides or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def _read(file):
    data = os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)
    return data.decode(errors="surrogateescape")


class Process:
    """A program in a process group of its own, which is killed when the `with` block ends.

    Its output goes to files, so it never blocks, and `stdout` and `stderr` hold all of it so far. Its input
    is a pipe: see send(). `env` adds to the environment (None removes a name), `cgroup` is a Cgroup to start
    in, and other options are those of subprocess.Popen.
    """

    def __init__(self, *argv, env=None, cgroup=None, **options):
        self.argv = [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in argv]
        self._stdout, self._stderr = tempfile.TemporaryFile("a+b"), tempfile.TemporaryFile("a+b")
        defaults = {"stdin": subprocess.PIPE, "stdout": self._stdout, "stderr": self._stderr}
        if cgroup:
            defaults["preexec_fn"] = lambda: cgroup.add(os.getpid())
        self.popen = subprocess.Popen(
            self.argv, env=_environment(env), start_new_session=True, **{**defaults, **options}
        )
        self.pid = self.popen.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def stdout(self):
        return _read(self._stdout)

    @property
    def stderr(self):
        return _read(self._stderr)

    @property
    def returncode(self):
        return self.popen.poll()

    def running(self):
        return self.returncode is None

    def send(self, line=""):
        self.popen.stdin.write(f"{line}\n".encode())
        self.popen.stdin.flush()

    def wait_for(self, text, timeout=60):
        """Waits until the program has printed `text` on either stream."""
        def printed():
            running = self.running()
            output = self.stdout + self.stderr
            assert running or text in output, f"{self.argv} exited without printing {text!r}:\n{output}"
            return text in output

        wait_until(printed, f"{text!r} from {self.argv}", timeout)
        return self

    def wait(self, timeout=60, input=None):
        """Sends `input`, closes the input, waits for the exit and returns the status."""
        if self.running():
            data = input.encode(errors="surrogateescape") if isinstance(input, str) else input
            self.popen.communicate(data, patience(timeout))
        return self.returncode

    def stop(self, number=signal.SIGTERM, timeout=60):
        """Signals the program, waits for the exit and returns the status."""
        self.signal(number)
        return self.popen.wait(patience(timeout))

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()

    def check(self, status=0):
        assert self.returncode == status, f"{self.argv} exited with {self.returncode}:\n{self.stderr}"
        return self


def run(*argv, status=0, input=None, timeout=60, **options):
    """Runs a program to its end and returns the Process. The exit status must be `status`, unless None."""
    with Process(*argv, **options) as process:
        process.wait(timeout, input)
    return process if status is None else process.check(status)
