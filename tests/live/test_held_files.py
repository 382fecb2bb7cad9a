"""hearth keeps few of its targets' files open, and none for long after their last user."""

import os
import re
import shutil

import pytest

from harness import GUEST, Recorder, run
from harness.agents import Agent
from harness.native import build_native, user_calls
from harness.processes import wait_until

RATE, MILLISECONDS = (199, 2000) if GUEST else (999, 150)
LIBRARIES = 1500
FEW_DESCRIPTORS = ("prlimit", "--nofile=1024:1024")
# Far less than the two minutes for which a table is kept, and than a window of the agents here.
RELEASE_SECONDS = 20


def plugin(name):
    return build_native("plugin.c", "-shared", "-fPIC", f"-DWORK={name}_work", f"-DFRAME_BYTES={len(name)}00")


def twin(name, *flags):
    frame_bytes = {"first": 1000, "other": 3000}[name]
    return build_native("twin.c", f"-DWORK={name}_work", f"-DFRAME_BYTES={frame_bytes}", *flags)


@pytest.fixture
def crowded(spawn, tmp_path):
    """A process that works for a moment in each of many libraries, which have been deleted."""
    paths = [shutil.copy(plugin("crowd"), tmp_path / f"{number}.so") for number in range(LIBRARIES)]
    target = spawn(build_native("plugins.c"), 1500, *paths).wait_for("ready")
    for path in paths:
        path.unlink()
    return target


def assert_crowd_is_named(stacks, said):
    named = stacks.whole().calling("main", "plugin_spin", "crowd_work")
    assert named.total() >= LIBRARIES / 2 and not stacks.under(re.compile(r"\[\d+\.so\]")), stacks
    assert "cannot" not in said


def test_record_with_more_libraries_than_descriptors(crowded):
    with Recorder("-F", 999, "-p", crowded.pid, prefix=FEW_DESCRIPTORS) as recording:
        crowded.send()
        crowded.wait_for("done 1")
    assert_crowd_is_named(user_calls(recording), recording.stderr)


def test_the_agent_with_more_libraries_than_descriptors(crowded, tmp_path):
    with Agent(tmp_path / "store", "-F", 999, "-p", crowded.pid, prefix=FEW_DESCRIPTORS) as agent:
        crowded.send()
        crowded.wait_for("done 1")
        agent.settle()
        assert len(os.listdir(f"/proc/{agent.pid}/fd")) < 900
        agent.finish()
    assert_crowd_is_named(agent.query("-e", "cpu"), agent.stderr)


def test_a_lack_of_descriptors_is_told_as_that_and_passes(spawn, tmp_path):
    shell = spawn("sh")
    with Agent(tmp_path / "store", "-F", RATE, "-e", "cpu", "-p", shell.pid, interval="1h") as agent:
        limits = run("prlimit", "--pid", agent.pid, "--nofile", "--raw", "--noheadings", "-o", "SOFT").stdout
        run("prlimit", "--pid", agent.pid, "--nofile=3:")
        shell.send(f"{twin('first')} {MILLISECONDS}; echo gone")
        shell.wait_for("ready").send()
        agent.wait_for(f"cannot read {twin('first')}: hearth has run out of descriptors")
        shell.send()
        shell.wait_for("gone")
        run("prlimit", "--pid", agent.pid, f"--nofile={limits.strip()}:")
        shell.send(f"{twin('other')} {MILLISECONDS} </dev/null; echo ended")
        shell.wait_for("ended")
        agent.finish()
    assert "regular file" not in agent.stderr
    assert agent.query("-e", "cpu").whole().calling("main", "other_work", "burn").total() >= 30


@pytest.fixture
def mount(cleanup, tmp_path):
    def mount(name, *arguments):
        path = tmp_path / name
        path.mkdir(parents=True, exist_ok=True)
        run("mount", *(arguments or ("-t", "tmpfs", "none")), path)
        cleanup.callback(run, "umount", "--lazy", path, status=None)
        return path
    return mount


def unmount(path):
    wait_until(lambda: run("umount", path, status=None).returncode == 0, f"the release of {path}",
               RELEASE_SECONDS)


class Shell:
    """A shell that an agent watches. Its window does not end, so nothing is released at the end of one."""

    def __init__(self, process, agent):
        self.process, self.agent, self.commands = process, agent, 0

    def run(self, command):
        self.commands += 1
        self.process.send(f"{command} </dev/null; echo ended {self.commands}.")
        self.process.wait_for(f"ended {self.commands}.")

    def stacks(self):
        assert "cannot" not in self.agent.finish().stderr
        return self.agent.query("-e", "cpu")


@pytest.fixture
def shell(spawn, tmp_path):
    process = spawn("sh")
    with Agent(tmp_path / "store", "-F", RATE, "-e", "cpu", "-p", process.pid, interval="1h") as agent:
        yield Shell(process, agent)


def assert_named(stacks, *names):
    right = [stacks.whole().calling("main", f"{name}_work", "burn") for name in names]
    assert all(part.total() >= 30 for part in right), stacks
    assert sum(part.total() for part in right) == stacks.under("burn").total(), stacks
    assert not stacks.under("[twin]"), stacks


@pytest.mark.guest
def test_a_programs_mount_is_released(mount, shell):
    volume = mount("volume")
    shell.run(f"{shutil.copy(twin('first'), volume / 'twin')} {MILLISECONDS}")
    unmount(volume)
    assert_named(shell.stacks(), "first")


def test_the_mount_of_a_program_that_nobody_reaps(mount, shell):
    volume = mount("volume")
    program = shutil.copy(twin("first"), volume / "twin")
    shell.process.send(f"{program} {MILLISECONDS} </dev/null & exec cat")
    shell.process.wait_for("ready\nready")
    unmount(volume)


def test_a_root_and_a_debug_file_are_released_and_found_again(mount, shell):
    root = mount("root")
    debug = mount("root/.debug")
    program = build_native("two_works.c", "-static")
    run("objcopy", "--only-keep-debug", program, debug / "twin.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}/twin.debug", program, root / "twin")
    kept_root, kept_debug = mount("kept root", "--bind", root), mount("kept debug", "--bind", debug)
    for work in "first", "other":
        shell.run(f"chroot {root} /twin {work} {MILLISECONDS * 4}")
        unmount(debug), unmount(root)
        mount("root", "--bind", kept_root), mount("root/.debug", "--bind", kept_debug)
    assert_named(shell.stacks(), "first", "other")


def test_the_folder_of_a_perf_map_is_released(mount, shell):
    root = mount("root")
    temporary = mount("root/tmp")
    mount("root/dev", "--bind", "/dev")
    shutil.copy(build_native("zeroed.c", "-static"), root / "zeroed")
    shell.run(f"chroot {root} /zeroed {MILLISECONDS * 4}")
    unmount(temporary)
    assert shell.stacks().calling("main", "[unknown]").total() >= 30


def test_a_file_with_two_mounts_is_held_through_the_one_that_is_in_use(mount, shell, tmp_path):
    """As with two containers of one image. The second has no other way to its program, which is deleted."""
    image = mount("image")
    shutil.copy(twin("first", "-static"), image / "twin")
    first, second = mount("first", "--bind", image), mount("second", "--bind", image)
    os.mkfifo(tmp_path / "first input"), os.mkfifo(tmp_path / "second input")
    for count, root in enumerate([first, second], 1):
        shell.process.send(f"chroot {root} /twin {MILLISECONDS} <>'{root} input' &")
        shell.process.wait_for("ready\n" * count)
    assert shell.agent.get("/debug/pprof/profile?seconds=1").status == 200
    (image / "twin").unlink()
    (tmp_path / "first input").write_text("\n\n")
    unmount(first)
    (tmp_path / "second input").write_text("\n\n")
    unmount(second)
    assert_named(shell.stacks(), "first")


def test_a_table_outlasts_the_hold_on_its_file(mount, shell):
    """The library's damage is told of whenever its table is built."""
    image = mount("image")
    library = shutil.copy(plugin("kept"), image / "plugin.so")
    garbage = image / "garbage"
    garbage.write_bytes(b"\xfe" * 64)
    run("objcopy", f"--add-section=.debug_frame={garbage}", library)
    for _ in range(3):
        view = mount("view", "--bind", image)
        shell.run(f"{twin('first')} {MILLISECONDS} {view}/plugin.so")
        unmount(view)
    shell.agent.finish()
    assert shell.agent.stderr.count("plugin.so") == 1, shell.agent.stderr
    stacks = shell.agent.query("-e", "cpu")
    assert stacks.whole().calling("main", "plugin_spin", "kept_work").total() >= 90, stacks
    assert not stacks.under("[plugin.so]")


def test_another_image_with_the_same_numbers_is_not_taken_for_the_first(mount, shell, disk_path):
    """Nothing but its contents tells the file apart, if its inode comes to lie at the same address."""
    if not shutil.which("mkfs.ext4"):
        pytest.skip("e2fsprogs is not installed")
    image = disk_path / "image"
    (disk_path / "tree").mkdir()
    first, other = (twin(name, "-g0").read_bytes() for name in ("first", "other"))
    shutil.copy(twin("first", "-g0"), disk_path / "tree/twin")
    run("mkfs.ext4", "-q", "-b", 4096, "-d", disk_path / "tree", image, "4M")
    original = image.read_bytes()
    # Blocks of zeroes are left out of the image.
    for contents in [first, other] * 3:
        changed = original
        for at in range(0, len(first), 4096):
            changed = changed.replace(first[at:at + 4096], contents[at:at + 4096])
        # A mount namespace that was made meanwhile keeps the old file's loop device, and its cached pages.
        image.unlink()
        image.write_bytes(changed)
        volume = mount("volume", "-o", "loop,ro", image)
        shell.run(f"{volume}/twin {MILLISECONDS}")
        unmount(volume)
    stacks = shell.stacks()
    assert_named(stacks, "first", "other")
    assert 0.6 < stacks.under("first_work").total() / stacks.under("other_work").total() < 1.6
