"""hearth does nothing that is known to be able to hang a kernel."""

import pathlib
import re

import pytest

from harness import HEARTH, Recorder, bench, run
from harness.truth import known


def as_kernel(release, version, *command, boot_line="quiet", tmp_path):
    (tmp_path / "cmdline").write_text(boot_line + "\n")
    disguise = {"LD_PRELOAD": known("old_kernel", "-shared", "-fPIC"), "RELEASE": release, "VERSION": version}
    return run("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /proc/cmdline && exec env "$@"',
               tmp_path / "cmdline", *(f"{key}={value}" for key, value in disguise.items()), HEARTH, *command,
               status=None)


@pytest.mark.parametrize("release, version, boot_line, safe", [
    ("5.19.0-50-generic", "#50-Ubuntu", "quiet", False),
    # Under an older number, what counts is what the kernel holds: the 6.1 guest has the check with no sign of
    # its fix, and the 6.12 guest has both.
    pytest.param("5.14.0-1.el9", "#1", "quiet", False, marks=pytest.mark.guest_only("6.1")),
    pytest.param("5.14.0-2.el9", "#1", "quiet", True, marks=pytest.mark.guest_only("6.12")),
    ("6.1.35", "#1 SMP", "quiet", False),
    ("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1", "quiet", False),
    ("6.2.0-39-generic", "#40-Ubuntu", "quiet", False),
    ("6.3.9", "#1", "hardened_usercopy=off hardened_usercopy=on", False),
    ("6.3.9", "#1", "quiet -- hardened_usercopy=off", False),
    ("6.3.9", "#1", "ro hardened_usercopy=off quiet", True),
    ("6.1.0-10-amd64", "#1 SMP Debian 6.1.37-1", "quiet", True),
    ("6.3.10", "#1", "quiet", True),
])
def test_a_kernel_that_can_lock_up_is_refused(release, version, boot_line, safe, tmp_path):
    if not re.search(r" __check_object_size$", pathlib.Path("/proc/kallsyms").read_text(), re.MULTILINE):
        pytest.skip("this kernel has no hardened usercopy, so it is safe under any version number")
    recorded, examined = (as_kernel(release, version, *command, boot_line=boot_line, tmp_path=tmp_path)
                          for command in (["record", "-o", tmp_path / "r.pb.gz", "--", "true"], ["doctor"]))
    assert recorded.returncode == examined.returncode == (0 if safe else 1)
    assert ("can lock up" in recorded.stderr) == ("can lock up" in examined.stdout) == (not safe)


def test_the_schedulers_programs_never_allocate_a_threads_state(spawn):
    """They run under the run queue's lock, which an allocation that wakes kswapd would take again."""
    with Recorder("-e", "wall,wakeup,switches", "-p", spawn("cat").pid) as recording:
        listings = {re.search(r"name (\S+)", run("bpftool", "prog", "show", "id", number).stdout)[1]:
                    run("bpftool", "prog", "dump", "xlated", "id", number).stdout
                    for number in bench.bpf_objects(recording.pid, "prog")}

    def storage_flags(program):
        """What the fourth argument was last set to before each call; 1 asks for an allocation."""
        pieces = re.split(r"call bpf_task_storage_get", listings[program])[:-1]
        return {re.findall(r"\) [rw]4 = (\S+)", piece)[-1] for piece in pieces}

    assert "1" in storage_flags("on_new_task")
    assert storage_flags("on_switch") == storage_flags("on_waking") == {"0"}
