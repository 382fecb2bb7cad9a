"""tests/workloads/java/Heap.java, and what its JVM logs of its own pauses."""

import collections
import os
import pathlib
import re
import shutil

from . import java
from .processes import Process, run

Pause = collections.namedtuple("Pause", "kind total_us reaching_us")
LOGGED = re.compile(r'Safepoint "(\w+)".*Reaching safepoint: (\d+) ns.*Total: (\d+) ns')
LOGGED_BEFORE_13 = re.compile(r"were stopped: ([\d.]+) seconds, Stopping threads took: ([\d.]+) seconds")


class Heap(Process):
    """Ready for commands once its `with` block is entered. It makes no pause unless it is given one."""

    def __init__(self, jdk, *flags, **options):
        self._commands, self._version = 0, jdk.version
        log = "-XX:+PrintGCApplicationStoppedTime" if jdk.version == 8 else "-Xlog:safepoint"
        quiet = ["-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=0"]
        quiet += ["-XX:-UseBiasedLocking"] * (jdk.version <= 11)
        quiet += ["-XX:-ZProactive"] * ("-XX:+UseZGC" in flags)
        quiet += ["-XX:+UnlockExperimentalVMOptions"] * (jdk.version == 11)
        super().__init__(*jdk.command("Heap", "-Xms192m", "-Xmx192m", log, *quiet, *flags), **options)

    def __enter__(self):
        self.wait_for("ready", 300)
        java.cache_mapped_files(self.pid)
        if self._version < 13:
            self._keep_vm_thread_on_its_cpu()
        return self

    def _keep_vm_thread_on_its_cpu(self):
        """It reads the clock anew for its log and for its counters, so no other task may come in between."""
        names = pathlib.Path(f"/proc/{self.pid}/task").glob("*/comm")
        tid = next(int(name.parent.name) for name in names if name.read_text() == "VM Thread\n")
        os.sched_setscheduler(tid, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))

    def do(self, *commands):
        """Waits until they are carried out, and returns the bytes that the JVM counted for them."""
        total = 0
        for command in commands:
            self._commands += 1
            self.send(command)
            self.wait_for(f"done {self._commands} ", 300)
            total += int(re.search(rf"done {self._commands} (\d+) bytes", self.stdout)[1])
        return total

    def pauses(self):
        """All that it has logged. Before JDK 13 they have no kind."""
        log = self.stdout
        return ([Pause(kind, int(total) / 1e3, int(reaching) / 1e3)
                 for kind, reaching, total in LOGGED.findall(log)] +
                [Pause(None, float(total) * 1e6, float(reaching) * 1e6)
                 for total, reaching in LOGGED_BEFORE_13.findall(log)])


def stripped_copy(jdk, folder, keeps_debug_file):
    """The same JDK with no symbols in its libjvm, and no build ID by which to find them."""
    def place(source, target):
        is_found_by_its_path = source.endswith(("/bin/java", "/libjli.so", "/server/libjvm.so"))
        return shutil.copy(source, target) if is_found_by_its_path else os.symlink(source, target)

    home = shutil.copytree(jdk.home, folder / "jdk", copy_function=place, ignore_dangling_symlinks=True,
                           ignore=lambda *_: ["legal", "man", "docs", "include", "src.zip"])
    library = next(home.glob("**/server/libjvm.so"))
    debug_file = library.with_name("libjvm.debug")
    run("objcopy", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", library)
    run("objcopy", "--only-keep-debug", library, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", library)
    if not keeps_debug_file:
        debug_file.unlink()
    return type(jdk)(jdk.version, home)


def has_breakpoints(pid):
    """A breakpoint makes a private copy of its page of code."""
    with open(f"/proc/{pid}/smaps") as smaps:
        code = re.findall(r" r-xp [^\n]*/libjvm\.so\n.*?Anonymous: +(\d+)", smaps.read(), re.DOTALL)
    return any(map(int, code))
