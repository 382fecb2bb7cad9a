"""The ways in which a machine refuses hearth. In each, the doctor's verdict is held against `record`'s."""

import bisect
import errno
import os
import pathlib
import re
import shutil

import pytest

from harness import GUEST, HEARTH, Recorder, parse_folded, run
from harness.doctor import findings
from harness.truth import RATE_HZ, known, spinner

NOBODY, STRANGER = 65534, 65533
DOCUMENTED = {"bpf", "perfmon", "sys_ptrace", "dac_read_search", "checkpoint_restore", "sys_nice"}
PARANOID = pathlib.Path("/proc/sys/kernel/perf_event_paranoid")


def as_user(capabilities):
    granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
            f"--inh-caps={granted}", f"--ambient-caps={granted}"]


def after(script):
    """In a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]


class Place:
    """Runs hearth's commands behind a prefix, such as setpriv."""

    def __init__(self, folder, prefix):
        self.folder, self.prefix = folder, prefix

    def run(self, *arguments):
        return run(*self.prefix, self.folder / "hearth", *arguments, status=None, cwd=self.folder)

    def record(self, *arguments):
        return self.run("record", "--format", "folded", *(arguments or ["--", "true"]))

    def verdict(self):
        """The doctor's findings, once its verdict and its reason have proved to be record's."""
        recorded, examined = self.record(), self.run("doctor")
        assert recorded.returncode == examined.returncode, recorded.stderr + examined.stdout
        found = findings(examined)
        verdict, text = found["recording"]
        assert (verdict == "ok") == (recorded.returncode == 0) == ("cpu" in found)
        assert verdict == "ok" or recorded.stderr == f"hearth: {text}\n"
        return found

    def assert_refused(self, subject, words):
        found = self.verdict()
        verdict, text = found[subject]
        assert verdict == "no" and words in text and found["recording"] == (verdict, text)

    def time(self):
        """Times a native function, once the doctor has proved to foretell how that goes."""
        timed = self.run("time", "-m", "main", "--", shutil.copy(spinner("first"), self.folder), 1)
        verdict, text = findings(self.run("doctor"))["timing"]
        assert (verdict == "ok") == (timed.returncode == 0), text + timed.stderr
        return timed

    def assert_others_refused(self, words):
        for command in (["top", "-p", os.getpid()], ["agent", "--store", "store", "--", "true"],
                        ["bundle", "--", "true"]):
            result = self.run(*command)
            assert result.returncode == 1 and words in result.stderr, (command, result.stderr)


@pytest.fixture
def place(public_path):
    shutil.copy(HEARTH, public_path)
    return lambda *prefix: Place(public_path, prefix)


@pytest.fixture
def sysctl(cleanup):
    def change(name, value):
        assert GUEST
        path = pathlib.Path("/proc/sys", *name.split("."))
        cleanup.callback(path.write_text, path.read_text())
        path.write_text(str(value))
    return change


@pytest.fixture
def capabilities_suffice():
    if int(PARANOID.read_text()) > 2:
        pytest.skip("this machine's perf_event_paranoid admits only CAP_SYS_ADMIN")


@pytest.mark.parametrize("lacking", ["bpf", "perfmon"])
def test_without_a_capability_that_recording_needs(place, lacking):
    place(*as_user(DOCUMENTED - {lacking})).assert_refused("privileges", f"lacks CAP_{lacking.upper()}")


@pytest.mark.parametrize("lacking", ["sys_ptrace", "dac_read_search", "checkpoint_restore", "sys_nice"])
def test_without_a_capability_that_only_helps(place, lacking, capabilities_suffice):
    here = place(*as_user(DOCUMENTED - {lacking}))
    examined = here.run("doctor")
    assert examined.returncode == here.record().returncode == 0
    hinted = {name for name in DOCUMENTED if f"without CAP_{name.upper()}," in examined.stdout}
    assert hinted == {lacking}


def test_cap_sys_admin_stands_for_those_split_from_it(place):
    assert place(*as_user({"sys_admin"})).verdict()["recording"][0] == "ok"


def test_probes_without_cap_sys_admin(place, public_path, capabilities_suffice):
    """Kernels differ on whether CAP_PERFMON is enough."""
    here, program = place(*as_user(DOCUMENTED)), shutil.copy(spinner("first"), public_path)
    verdict, text = here.verdict()["uprobe:..."]
    recorded = here.record("-e", f"uprobe:{program}:main", "--", program, 1)
    assert (verdict == "ok") == (recorded.returncode == 0), recorded.stderr
    assert verdict == "ok" or "CAP_SYS_ADMIN" in text
    for result in (recorded, here.time()):
        assert result.returncode == 0 or "CAP_SYS_ADMIN" in result.stderr


@pytest.mark.parametrize("number", [errno.EPERM, errno.ENOSYS], ids=["EPERM", "ENOSYS"])
@pytest.mark.parametrize("call", ["bpf", "perf_event_open"])
def test_a_seccomp_filter(place, call, number):
    here = place(known("forbid"), call, number)
    here.assert_refused("system calls", f"seccomp filter forbids the system call {call};")
    timed = here.time()
    assert timed.returncode == 0 or f"forbids the system call {call};" in timed.stderr


def test_a_seccomp_filter_is_not_blamed_for_what_it_allows(place):
    forbid = [known("forbid"), "reboot", errno.EPERM]
    assert place(*forbid).verdict()["system calls"][0] == "ok"
    assert place(*forbid, *as_user({})).verdict()["system calls"][0] == "ok"


def test_a_seccomp_profile_that_is_older_than_the_kernel(place):
    here = place(known("forbid"), "pidfd_open", errno.EPERM)
    assert here.record("-p", os.getpid(), "-d", "1ms").returncode == 1
    assert "pidfd_open" in findings(here.run("doctor").check(1))["recording"][1]
    found = place(known("forbid"), "openat2", errno.EPERM).verdict()
    assert found["recording"][0] == "ok" and "openat2" in found["targets' files"][1]


def test_a_user_namespace(place):
    here = place("unshare", "--map-root-user")
    here.assert_refused("privileges", "user namespace")
    here.assert_others_refused("user namespace")
    assert "user namespace" in here.time().stderr


def test_a_pid_namespace(place):
    here = place("unshare", "--pid", "--fork")
    here.assert_refused("processes", "/proc does not show")
    here.time().check(1)
    found = place("unshare", "--pid", "--fork", "--mount-proc").verdict()
    assert found["recording"][0] == "ok" and found["processes"][0] == "hint"


def test_no_btf(place):
    found = place(*after("mount -t tmpfs none /sys/kernel/btf")).verdict()
    for subject in ("BTF", "recording"):
        assert found[subject][0] == "no" and "CONFIG_DEBUG_INFO_BTF" in found[subject][1]


@pytest.mark.full
def test_few_descriptors(place):
    def limited(count):
        return place("prlimit", f"--nofile={count}")

    assert "ulimit -Hn" in limited(40).verdict()["recording"][1]
    counts = range(40, 4096)
    fewest = counts[bisect.bisect(counts, False, key=lambda count: limited(count).record().returncode == 0)]
    found = findings(limited(fewest - 1).run("doctor").check(1))
    assert "open files" in found["recording"][1] and found["open files"][0] == "hint"
    # The doctor takes about 32 more: some in reserve, and hearth's own libraries. Each count varies by one.
    assert limited(fewest + 48).verdict()["recording"][0] == "ok"


@pytest.mark.parametrize("capabilities, is_named", [(DOCUMENTED, True), (DOCUMENTED - {"sys_ptrace"}, False)],
                         ids=["seen", "hidden"])
def test_hidepid(place, public_path, spawn, capabilities, is_named, capabilities_suffice):
    program = shutil.copy(spinner("first"), public_path)
    target = spawn(program, "--wait", 60000, user=STRANGER).wait_for("ready")
    target.send()
    here = place(*after("mount -t proc -o hidepid=2 proc /proc"), *as_user(capabilities))
    recorded = here.record("-F", RATE_HZ, "-d", "300ms", "-p", target.pid).check()
    assert bool(parse_folded(recorded.stdout).under("spin_first")) == is_named
    assert ("CAP_SYS_PTRACE" in recorded.stderr) != is_named
    assert ("hearth may not read it" in recorded.stderr) != is_named
    assert not re.search("perf map|generated code", recorded.stderr)
    assert (here.verdict()["processes"][0] == "ok") == is_named
    examined = here.run("doctor", "-p", target.pid).check(0 if is_named else 1)
    assert is_named or "CAP_SYS_PTRACE" in examined.stderr


@pytest.mark.guest_only("6.1")
def test_debians_perf_event_paranoid(place, sysctl):
    assert int(PARANOID.read_text()) == 3
    here = place(*as_user(DOCUMENTED))
    here.assert_refused("perf events", "kernel.perf_event_paranoid is 3")
    here.assert_others_refused("kernel.perf_event_paranoid is 3")
    assert "kernel.perf_event_paranoid is 3" in here.time().stderr
    assert "perf_event_paranoid" in place(*as_user({})).record().stderr
    place(*as_user(DOCUMENTED | {"sys_admin"})).record().check()
    sysctl("kernel.perf_event_paranoid", 2)
    here.record().check()


@pytest.mark.guest_only("6.1")
def test_little_locked_memory(place, sysctl):
    sysctl("kernel.perf_event_mlock_kb", 4)
    limit = ["prlimit", "--memlock=65536"]
    place(*limit, *as_user({"sys_admin"})).assert_refused("recording", "perf_event_mlock_kb")
    place(*limit, *as_user({"sys_admin", "ipc_lock"})).record().check()


@pytest.mark.guest("5.10")
def test_locked_memory_that_another_recording_holds(place, public_path, spawn):
    """Before Linux 5.11 the maps of all root's processes count against each one's limit."""
    with Recorder("-p", spawn("sleep", 600).pid):
        place("prlimit", "--memlock=65536").record("--", "sh", "-c", "ulimit -l >limit").check()
    assert (public_path / "limit").read_text() == "64\n"


@pytest.mark.guest_only("5.10", "6.1")
def test_kptr_restrict(place, sysctl):
    sysctl("kernel.kptr_restrict", 2)
    here = place()
    recorded = here.record("-e", "offcpu", "--", "sleep", 0.2).check()
    assert parse_folded(recorded.stdout).under("do_nanosleep")
    assert findings(here.run("doctor").check())["kernel names"][0] == "ok"


def test_a_kernel_that_says_it_is_in_lockdown(place):
    disguise = ("mount -t tmpfs none /sys/kernel/security; "
                "echo 'none integrity [confidentiality]' >/sys/kernel/security/lockdown")
    place(*after(disguise)).assert_refused("lockdown", "lockdown=integrity")


@pytest.mark.guest_only("6.1")
@pytest.mark.last
def test_lockdown(place):
    """The file that tells of it is mounted only where it is set, as a container has none."""
    def lock_down(level):
        assert GUEST
        run(*after("mount -t securityfs none /sys/kernel/security"),
            "sh", "-c", f"echo {level} >/sys/kernel/security/lockdown")

    lock_down("integrity")
    place().record().check()
    lock_down("confidentiality")
    place().assert_refused("lockdown", "lockdown=integrity")
    place().assert_others_refused("lockdown=integrity")
    assert "lockdown=integrity" in place().time().stderr
