"""Files that share the kernel's numbers or have several, and files that cannot be read."""

import os
import re
import shutil

import pytest

from harness import GUEST, Recorder, Recording, hearth, record, run, wait_until, workloads
from harness.native import build_native, holds_open, user_calls

RATE, MILLISECONDS = (199, 400) if GUEST else (1999, 150)


def twin(name, *flags):
    """Two of these have the same size, but other names and other unwind rows."""
    frame_bytes = {"first": 1000, "other": 3000}[name]
    return build_native("twin.c", "-g0", f"-DWORK={name}_work", f"-DFRAME_BYTES={frame_bytes}", *flags)


def plugin(name):
    return build_native("plugin.c", "-shared", "-fPIC", f"-DWORK={name}_work", f"-DFRAME_BYTES={len(name)}00")


def install(program, path):
    """With the time that a reproducible build gives every file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(program.read_bytes())
    os.chmod(path, 0o755)
    os.utime(path, (1, 1))
    return path


def assert_own_stacks(recording, *names):
    stacks = user_calls(recording).of("twin")
    right = [stacks.whole().calling("main", f"{name}_work", "burn") for name in names]
    assert all(part.total() >= 25 for part in right), (stacks, recording.stderr)
    assert sum(part.total() for part in right) == stacks.under("burn").total(), stacks
    assert not stacks.under("[twin]"), stacks
    assert "cannot read" not in recording.stderr and "walk failed" not in recording.stderr


def attached(targets, meanwhile=lambda: None, rate=RATE, **options):
    pids = ",".join(str(target.pid) for target in targets)
    with Recorder("-F", rate, "-p", pids, **options) as recording:
        meanwhile()
        for target in targets:
            target.send("")
            target.wait_for("ready\nready")
    return recording


def launched(script):
    return record("-F", RATE, "--", "sh", "-c", f"exec </dev/null; {script}")


def run_twin(recording, path, turn=0):
    """Lets a launched twin work, and end once hearth has its file, which a busy hearth may be late for."""
    recording.wait_for("ready\n" * (2 * turn + 1)).send()
    recording.wait_for("ready\n" * (2 * turn + 2))
    wait_until(lambda: holds_open(recording, path), f"hearth to open {path}")
    recording.send()


@pytest.fixture
def mount(cleanup, tmp_path):
    def mount(name, *arguments):
        (tmp_path / name).mkdir(exist_ok=True)
        run("mount", *arguments, tmp_path / name)
        cleanup.callback(run, "umount", "--lazy", tmp_path / name)
        return tmp_path / name
    return mount


@pytest.fixture
def overlay(mount, disk_path):
    """overlay(NAME, LOWER, OPTIONS) has its upper layer on the disk."""
    def overlay(name, lower, options=""):
        upper, work = disk_path / f"{name}-upper", disk_path / f"{name}-work"
        upper.mkdir(), work.mkdir()
        layers = f"lowerdir={lower},upperdir={upper},workdir={work}"
        return mount(name, "-t", "overlay", "-o", layers + options, "none")
    return overlay


@pytest.fixture(params=["plain", "metacopy", "two file systems", "nested", "hard link"])
def layered(request, overlay, mount, disk_path):
    """The path of a twin in the lowest layer of an overlay."""
    lower = disk_path / "lower"
    if request.param == "two file systems":
        lower = mount("memory", "-t", "tmpfs", "none")
    install(twin("first"), lower / "twin")
    if request.param == "hard link":
        os.link(lower / "twin", lower / "link")
    if request.param == "nested":
        lower = overlay("inner", lower)
    return overlay("merged", lower, f",metacopy={'on' if request.param == 'metacopy' else 'off'}") / "twin"


@pytest.mark.guest_only("6.1", "6.12")
def test_a_program_that_an_overlay_copies_up(layered, spawn):
    """One process maps the lower file and the others its copy."""
    before = spawn(layered, MILLISECONDS).wait_for("ready")
    os.chmod(layered, 0o700)
    after = spawn(layered, MILLISECONDS).wait_for("ready")
    assert_own_stacks(attached([before, after]), "first")
    assert_own_stacks(launched(f"chmod 755 {layered}; {layered} {MILLISECONDS}"), "first")


@pytest.mark.guest_only("6.1", "6.12")
def test_doctor_knows_an_overlays_copy_for_the_file_that_was_mapped(layered, spawn):
    """It has no BPF program to ask for the file behind the overlay's."""
    before = spawn(layered, MILLISECONDS).wait_for("ready")
    os.chmod(layered, 0o700)
    for process in before, spawn(layered, MILLISECONDS).wait_for("ready"):
        report = hearth("doctor", "-p", process.pid, status=None).stdout
        assert re.search("twin .*named from its symbols", report), report


@pytest.mark.guest_only("6.1", "6.12")
def test_a_copied_up_program_that_has_ended_before_hearth_can_look(layered):
    os.chmod(layered, 0o700)
    assert_own_stacks(launched(f"kill -STOP $PPID; {layered} {MILLISECONDS}; kill -CONT $PPID"), "first")


@pytest.mark.guest_only("6.1", "6.12")
def test_a_library_written_over_in_an_overlay_lends_no_names_to_the_original(overlay, disk_path, spawn):
    install(plugin("first"), disk_path / "lower/plugin.so")
    library = overlay("merged", disk_path / "lower") / "plugin.so"
    target = spawn(twin("first"), MILLISECONDS, library).wait_for("ready")
    install(plugin("successor"), library)
    recording = attached([target])
    assert user_calls(recording).under("[plugin.so]").total() >= 30
    assert not user_calls(recording).under(re.compile("successor"))
    assert f"cannot read {library}: it has been changed or replaced since it was mapped" in recording.stderr
    assert "debug symbols" not in recording.stderr and "-fno-omit" not in recording.stderr


@pytest.mark.guest_only("6.1", "6.12")
def test_two_programs_at_one_path_in_sibling_snapshots(mount, spawn):
    if not shutil.which("mkfs.btrfs"):
        pytest.skip("btrfs-progs is not installed")
    run("mkfs.btrfs", "-qf", "/dev/vdb")
    top = mount("btrfs", "/dev/vdb")
    run("btrfs", "subvolume", "create", top / "first")
    first = install(twin("first", "-static"), top / "first/twin")
    run("btrfs", "subvolume", "snapshot", top / "first", top / "other")
    other = install(twin("other", "-static"), top / "other/twin")
    assert first.stat().st_ino == other.stat().st_ino and first.stat().st_size == other.stat().st_size

    commands = [f"chroot {top / name} /twin {MILLISECONDS}" for name in ("first", "other")]
    started = "".join(f"(echo; sleep 1000) | {command} & " for command in commands)
    parent = spawn("sh", "-c", f"read go; {started} wait")
    with Recorder("-F", RATE, "-p", parent.pid) as recording:
        parent.send("")
        parent.wait_for("ready\n" * 4)
    assert_own_stacks(recording, "first", "other")
    # As in containers, each has its snapshot at the same place.
    mounted = [f"mount --bind {top / name} {top} && exec {top}/twin {MILLISECONDS}"
               for name in ("first", "other")]
    targets = [spawn("unshare", "--mount", "sh", "-c", script).wait_for("ready") for script in mounted]
    assert_own_stacks(attached(targets), "first", "other")


@pytest.mark.parametrize("flags", [pytest.param([], marks=pytest.mark.guest("6.1")), ["-Wl,--build-id=none"]],
                         ids=["build ID", "no build ID"])
@pytest.mark.parametrize("how", ["in place", "deleted first"])
def test_a_program_that_is_replaced_by_one_of_its_size_and_time(how, flags, disk_path):
    path, successor = install(twin("first", *flags), disk_path / "twin"), twin("other", *flags)
    assert path.stat().st_size == successor.stat().st_size
    replace = f"{f'rm {path};' if how == 'deleted first' else ''} cp {successor} {path}; touch -d @1 {path}"
    work = f"{path} {MILLISECONDS}"
    with Recording("-F", RATE, "--", "sh", "-c", f"{work}; read go; {replace}; {work}") as recording:
        run_twin(recording, path)
        # A program that is written over has no names left. Its stacks have theirs once hearth lets go of it.
        wait_until(lambda: not holds_open(recording, path), f"hearth to close {path}")
        recording.wait(input="\n")
    assert_own_stacks(recording.check(), "first", "other")


@pytest.mark.parametrize("change", [os.unlink, lambda path: os.chmod(path, 0o700)], ids=["deleted", "chmod"])
def test_a_program_with_no_build_id_keeps_its_names_when_only_its_inode_changes(change, spawn, tmp_path):
    path = install(twin("first", "-Wl,--build-id=none"), tmp_path / "twin")
    assert_own_stacks(attached([spawn(path, MILLISECONDS).wait_for("ready")], lambda: change(path)), "first")


def test_programs_that_are_deleted_as_they_end(tmp_path):
    path = tmp_path / "twin"
    script = f"for i in 1 2 3; do cp {twin('first')} {path}; {path} 150; rm {path}; done"
    with Recording("-F", RATE, "--", "sh", "-c", script) as recording:
        for turn in range(3):
            run_twin(recording, path, turn)
        recording.wait()
    assert_own_stacks(recording.check(), "first")


@pytest.mark.parametrize("successor, cause", [(None, "it has been deleted"),
                                              (os.mkfifo, "it is not a regular file")])
def test_a_file_that_cannot_be_read_is_told_of_with_its_cause(successor, cause, spawn, tmp_path):
    path = install(plugin("first"), tmp_path / "plugin.so")
    target = spawn(twin("first"), MILLISECONDS, path).wait_for("ready")
    path.unlink()
    if successor:
        successor(path)
    # Without these two, a file can be opened only by its path.
    said = attached([target], prefix=("setpriv", "--bounding-set=-sys_admin,-checkpoint_restore")).stderr
    assert said.count(f"cannot read {path}: {cause}") == 1
    assert "debug symbols" not in said and "-fno-omit" not in said


def test_no_path_that_a_program_names_is_opened_unless_it_is_a_regular_file(spawn, tmp_path):
    """Whoever opens a FIFO for reading lets its writer go on."""
    program = tmp_path / "twin"
    run("gcc", "-O2", "-g", "-gsplit-dwarf", "-D_GNU_SOURCE", f"-I{workloads.SOURCES}", "-o", program,
        workloads.SOURCES / "native/twin.c", cwd=tmp_path)
    named = [*tmp_path.glob("*.dwo"), shutil.copy(program, tmp_path / "twin.debug")]
    run("objcopy", "--strip-all", "--keep-section=.debug*", f"--add-gnu-debuglink={named[-1]}", program)
    for path in named:
        os.unlink(path)
        os.mkfifo(path)
    writers = [spawn("sh", "-c", f": >{path}") for path in named]
    assert user_calls(attached([spawn(program, MILLISECONDS).wait_for("ready")])).whole().total() >= 30
    assert len(writers) == 2 and all(writer.running() for writer in writers)


@pytest.mark.parametrize("table, outcome", [("file_tables", "cost more"),
                                            ("unwind_nodes", "will end incomplete")])
def test_a_table_that_the_kernel_refuses_is_told_of(table, outcome, spawn):
    refuser = build_native("refuse_updates.c", "-shared", "-fPIC", f'-DREFUSED="{table}"', name="refuser.so")
    target = spawn(twin("first"), MILLISECONDS).wait_for("ready")
    recording = attached([target], rate=499, env={"LD_PRELOAD": refuser})
    lines = [line for line in recording.stderr.splitlines() if str(twin("first")) in line and outcome in line]
    assert len(lines) == 1 and "Cannot allocate memory" in lines[0], recording.stderr
    if table == "file_tables":
        assert_own_stacks(recording, "first")
