"""Ruby's frames, against programs that measure themselves and print their own backtraces."""

import json
import re
import shutil

import pytest

from harness import (GUEST, Recorder, Stacks, assert_near, bench, hearth, parse_folded, record, rubies, run,
                     tolerance, wait_until, workloads)
from harness.agents import Agent
from harness.latecomers import record_late_start
from harness.native import walked
from harness.rubies import MISSING, RUBY
from harness.truth import RATE_HZ

LOOP = re.compile(r"^(rb_)?vm_exec(_core)?$")
GVL, GC = "[waiting for the GVL]", "[garbage collection]"
# A C method that calls another.
RELAY = ("Sorter.relay", "relay_in_c", "Sorter.spin", "let_go_and_spin", "spin_in_c")
PARTS = {"sixty": "Cart#sixty", "thirty": "Pricing#thirty", "ten": "Cart.ten"}


def only_ruby(stacks):
    chains = Stacks()
    for stack, value in stacks.items():
        chains[tuple(filter(RUBY.search, stack))] += value
    return chains


def sound(stacks):
    return stacks.whole().without(MISSING).without("[unknown]")


def assert_sound(stacks, most_share):
    """On a busy machine the kernel throttles the timer, and those samples are counted as lost."""
    faulty = Stacks(stacks - sound(stacks)).without("[lost]")
    assert faulty.total() < most_share * stacks.total(), faulty


def record_scene(ruby, *scene, options=()):
    return record("-F", RATE_HZ, *options, "--", *ruby.scene(*scene))


def extension():
    return workloads.build("ruby/sorter.c", "-shared", "-fPIC", name="sorter.so")


def assert_chain(stacks, *chain):
    """All whole stacks of `spin` have these callers. A few samples in YJIT's first compilations are not."""
    spinning = stacks.under("Object#spin")
    assert spinning.total() > 20 and sound(spinning).total() >= 0.9 * spinning.total(), stacks
    assert set(only_ruby(sound(spinning))) == {(*chain, "Object#work", "Object#spin")}, spinning


def record_shares(ruby):
    """Under YJIT a turn is shorter than a tick. Then 3 points are five standard errors of 7,500 samples."""
    return record("-F", RATE_HZ if GUEST else 4999, "--", *ruby.scene("shares", 1.5))


def assert_shares(recording):
    stacks = recording.stacks()
    chains = {part: ("<main>", "Object#shares", name, "Object#spin") for part, name in PARTS.items()}
    spinning = sound(stacks.under("Object#spin"))
    assert set(only_ruby(spinning)) == set(chains.values()), stacks
    assert_near({part: spinning.calling(*chain).total() / spinning.total() for part, chain in chains.items()},
                recording.truth, abs=tolerance(0.03))
    assert not stacks.under(LOOP), stacks
    assert_sound(stacks, tolerance(0.02, 0.1))


@pytest.mark.guest
@pytest.mark.parametrize("ruby", rubies.every(jitted=("3.4",)))
def test_three_methods_get_their_shares_under_their_callers(ruby, steady_clock):
    assert_shares(record_shares(ruby))


@pytest.mark.parametrize("ruby", rubies.every(jitted=("4.0",)))
def test_recursion_500_deep_is_whole(ruby):
    assert_chain(record_scene(ruby, "recursion", 500, 0.2).stacks(), "<main>", "Object#recursion",
                 *["Object#descend"] * 500)


@pytest.mark.parametrize("ruby", rubies.every(jitted=("3.3", "4.0")))
def test_callbacks_lie_under_the_c_functions_that_made_them(ruby):
    everything = record_scene(ruby, "callbacks", 0.6, extension()).stacks().under("Object#callbacks")
    assert_sound(everything, 0.03)
    stacks = sound(everything)
    qsort, block = re.compile("qsort|msort"), "block in Object#callbacks"
    compared = stacks.under("Object#compare")
    assert compared.total() > 10, stacks
    assert compared.under("Sorter.sort", "sort_in_c", qsort, "compare_by_block", block,
                          "Object#compare") == compared
    # Whatever the loop was doing at the sample, its callers stay on their own side of the C.
    sorting = stacks.under("sort_in_c")
    assert sorting.under("<main>", "Object#callbacks", "Sorter.sort", "sort_in_c") == sorting, sorting
    assert not sorting.under(block, "sort_in_c"), sorting
    weighed = stacks.under("Object#weigh")
    assert weighed.total() > 10, stacks
    assert weighed.under("Integer#times", block, "Enumerable#sort_by", "Array#each",
                         "block (2 levels) in Object#callbacks", "Object#weigh") == weighed


def is_location(frame, label, line):
    """Before 3.4 Ruby's labels have no class. It gives a built-in method the line of its caller."""
    name, found_line = re.fullmatch(r"(.*?)(?::(\d+))?", frame).groups()
    is_built_in = re.search("(sleep|each|then|read|lock)$", label)
    return label in (name, re.sub(r"[\w:]+[#.]", "", name)) and (is_built_in or found_line == str(line))


def assert_backtraces(stacks, process):
    chains = only_ruby(stacks)
    for wait, backtrace in json.loads(process.stdout.splitlines()[-1]).items():
        assert any(len(chain) == len(backtrace) and all(map(is_location, chain, *zip(*backtrace)))
                   for chain in chains), f"the {wait} is not at {backtrace}:\n{chains}"


@pytest.mark.guest
@pytest.mark.parametrize("ruby", [*rubies.every(), *rubies.every((), ("4.0",), system=False)])
def test_a_blocked_thread_has_rubys_own_backtrace(ruby, spawn):
    """The first recording takes the stacks as the threads block, and the second finds them asleep."""
    ruby = rubies.Ruby(ruby.path, ruby.flags and (*ruby.flags, "--yjit-call-threshold=1"))
    process = spawn(*ruby.scene("waits")).wait_for("started")
    with Recorder("-e", "offcpu", "--exact", "-p", process.pid) as as_they_block:
        process.send()
        process.wait_for('"sleep"')
    asleep = record("-e", "offcpu", "-d", "0.2s", "-p", process.pid)
    for recording in (as_they_block, asleep):
        assert_backtraces(recording.stacks("--lines"), process)
    stacks = asleep.stacks()
    assert stacks.under("Client#receive", "block (2 levels) in Client#receive", "IO#read"), stacks
    assert stacks.under("Client.größe", "Kernel#sleep"), stacks
    assert not stacks.under(GVL), stacks


@pytest.mark.parametrize("ruby", rubies.every())
def test_a_wait_for_the_gvl_says_so(ruby):
    recording = record_scene(ruby, "contention", 0.25, options=["-e", "wall"])
    blocked = recording.stacks("-e", "offcpu", "--hide-idle")
    assert blocked.under("Object#work").share(GVL) > 0.95, blocked
    assert recording.stacks("-e", "cpu").under("Object#work").share(GVL) < 0.1


@pytest.mark.parametrize("ruby", rubies.every())
def test_the_collectors_time_says_so_in_the_thread_that_collects(ruby):
    recording = record_scene(ruby, "garbage", 0.3, extension())
    stacks = recording.stacks()
    assert stacks.under("GC.start").total() > 30 and stacks.under("GC.start").share(GC) > 0.9, stacks
    spinning = sound(stacks).under("spin_in_c")
    assert spinning.total() > 30 and not spinning.under(GC), stacks
    assert spinning.under(*RELAY) == spinning
    assert not stacks.under("Object#spin", GC), stacks


@pytest.mark.full
@pytest.mark.parametrize("ruby", rubies.every(("3.3",), ("4.0",)))
def test_a_fiber_has_its_own_frames_and_no_others(ruby):
    stacks = record_scene(ruby, "fibers", 0.4).stacks()
    assert_sound(stacks, 0.05)
    assert {chain[:-1] for chain in only_ruby(sound(stacks).under("Object#spin"))} == {
        ("<main>", "Object#fibers", "Object#between_fibers"), ("block in Object#fibers", "Object#in_fiber"),
        ("Enumerator#each", "Enumerator::Generator#each", "block in Object#fibers", "Object#in_fiber")}


@pytest.mark.full
@pytest.mark.parametrize("ruby", rubies.every(("3.3", "4.0")))
def test_other_ractors_have_their_frames(ruby):
    """From 3.3 their threads share the kernel's."""
    assert_chain(record_scene(ruby, "ractors", 0.15).stacks(), "block (2 levels) in Object#ractors",
                 "Object#in_ractor")


@pytest.mark.full
@pytest.mark.parametrize("ruby", rubies.every((), ("4.0",)))
def test_exceptions_leave_stacks_whole(ruby):
    stacks = record_scene(ruby, "raising", 0.4).stacks()
    descent = ["Object#fail_deep", "Array#each"] * 3
    assert stacks.share("Object#raising", *descent, "Object#fail_deep") > 0.15, stacks
    assert_sound(stacks, 0.05)


@pytest.mark.parametrize("ruby", rubies.every())
def test_a_class_is_named_only_by_its_name(ruby):
    assert_chain(record_scene(ruby, "classes", 0.1).stacks(), "<main>", "Object#classes", "own", "nameless",
                 "Late#run", "Counted#run")


@pytest.mark.full
@pytest.mark.parametrize("ruby", rubies.every(("4.0",)))
def test_a_class_at_a_reused_address_has_the_name_that_it_had_at_the_sample(ruby):
    recording = record_scene(ruby, "churn", 40)
    stacks, spent = recording.stacks(), recording.truth["seconds"]
    assert recording.truth["addresses"] < 30
    total = stacks.under(re.compile(r"^Made\d+#")).total()
    assert_near({name: stacks.under(name).total() / total for name in spent},
                {name: seconds / sum(spent.values()) for name, seconds in spent.items()}, abs=0.0125)


@pytest.mark.parametrize("ruby", rubies.every(("3.3",), ("4.0",)))
def test_a_forked_worker_has_its_frames(ruby):
    stacks = record_scene(ruby, "forks", 0.2).stacks().under("Object#spin")
    assert stacks.total() > 50
    assert stacks.share("block in Object#forks", "Kernel#fork", "Object#work_in_child") >= 0.98, stacks


@pytest.mark.parametrize("ruby", rubies.every(("4.0",)))
def test_the_only_connect_of_a_short_script_has_its_frames(ruby):
    stacks = record("-e", "tcp-connect", "--", *ruby.scene("dial")).stacks("--measure", "count")
    assert sound(stacks).under("<main>", "Object#dial", "TCPSocket#initialize").total() == 1 == stacks.total()


def copy_library(ruby, folder):
    """Returns a copy of its library, and the environment in which that is used."""
    copy = shutil.copy(ruby.library(), folder / "libruby.so")
    return copy, {"LD_PRELOAD": copy, "RUBYLIB": run(ruby.path, "-e", "print $:.join(':')").stdout}


def under_environment(environment, command):
    return ["env", *(f"{key}={value}" for key, value in environment.items()), *command]


@pytest.mark.parametrize("ruby", rubies.every(("3.2",), ("3.3", "3.4", "4.0"), system=False))
def test_a_stripped_library_loses_nothing(ruby, tmp_path, spawn):
    library, environment = copy_library(ruby, tmp_path)
    run("strip", library)
    scene = ruby.scene("garbage", 1000, extension())
    process = spawn(*under_environment(environment, scene)).wait_for("ready")
    with Recorder("-F", RATE_HZ, "-p", process.pid) as recording:
        work_for(process, 0.6)
    stacks = recording.stacks()
    assert stacks.under("<main>", "Object#garbage", "GC.start", GC, re.compile(r"^\[libruby")), stacks
    assert stacks.under(*RELAY) and stacks.calling("Object#work", "Object#spin")
    assert_sound(stacks, 0.05)


def work_for(process, seconds):
    start = bench.cpu_seconds(process.pid)
    wait_until(lambda: bench.cpu_seconds(process.pid) > start + seconds, "some work")


@pytest.mark.full
def test_another_users_ruby_in_namespaces_of_its_own(spawn, public_path):
    """Its library is a copy, with a name that says nothing, on a mount that only it has."""
    shutil.copy(rubies.SCENES, public_path)
    hidden = public_path / "hidden"
    hidden.mkdir()
    script = (f"mount -t tmpfs none {hidden} && cp {rubies.SYSTEM.library()} {hidden}/engine && "
              f"exec setpriv --reuid 65534 --regid 65534 --clear-groups env LD_PRELOAD={hidden}/engine "
              f"ruby {public_path}/scenes.rb waits")
    process = spawn("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c",
                    script).wait_for("started")
    process.send()
    process.wait_for('"sleep"')
    recording = record("-e", "offcpu", "-d", "0.2s", "--children", "-p", process.pid)
    assert_backtraces(recording.stacks("--lines"), process)


@pytest.mark.guest_only("6.1")
def test_a_ruby_that_starts_later_is_found_on_the_whole_machine():
    stacks = record_late_start(rubies.SYSTEM.scene("shares", 1000), "ruby_heap")
    assert stacks.of("ruby").calling("Object#shares", "Cart#sixty", "Object#spin").total() > 20


@pytest.mark.full
def test_a_perf_map_doubles_no_frame():
    recording = record_shares(rubies.installed("ruby-4.0", "--yjit", "--yjit-perf"))
    run("rm", f"/tmp/perf-{re.search(r'ready as ([0-9]+)', recording.stdout)[1]}.map")
    assert_shares(recording)
    assert not recording.stacks().under(re.compile(r"^\[JIT\]"))


@pytest.mark.full
def test_an_older_version_gets_native_frames_and_one_notice():
    recording = record("-F", RATE_HZ, "--", rubies.installed("unknown-ruby").path, "-e", "5_000_000.times {}")
    assert recording.stderr.count("it is Ruby 2.7.") == 1, recording.stderr
    stacks = recording.stacks()
    assert stacks.share(LOOP) > 0.5 and not stacks.under(RUBY) and not stacks.under(MISSING), stacks


def test_a_later_version_is_not_guessed_at(tmp_path, spawn):
    library, environment = copy_library(rubies.SYSTEM, tmp_path)
    version = run("ruby", "-e", "print RUBY_VERSION").stdout
    library.write_bytes(library.read_bytes().replace(f"{version}\0".encode(), f"9{version[1:]}\0".encode()))
    process = spawn(*under_environment(environment, rubies.SYSTEM.scene("shares", 100))).wait_for("ready")
    recording = record("-F", RATE_HZ, "-d", "0.3s", "-p", process.pid)
    assert recording.stderr.count(f"it is Ruby 9{version[1:]},") == 1, recording.stderr
    stacks = walked(recording)
    assert stacks.share(LOOP) > 0.9 and not stacks.under(RUBY), stacks
    assert "it is Ruby 9." in hearth("doctor", "-p", process.pid, status=None).stdout


def test_the_doctor_names_the_version(spawn):
    process = spawn(*rubies.SYSTEM.scene("waits")).wait_for("started")
    report = hearth("doctor", "-p", process.pid, status=None).stdout
    version = run("ruby", "-e", "print RUBY_VERSION").stdout
    assert re.search(rf"Ruby +{version}; its methods are read", report), report


@pytest.mark.full
def test_the_agent_names_ruby(spawn, tmp_path):
    process = spawn(*rubies.SYSTEM.scene("shares", 1000)).wait_for("ready")
    with Agent(tmp_path / "store", "-F", 99, "-p", process.pid, listen=False):
        work_for(process, 0.7)
    stacks = parse_folded(hearth("query", "--store", tmp_path / "store", "-e", "cpu", "--lines", "--format",
                                 "folded").stdout)
    assert stacks.share("Cart#sixty:27", "Object#spin:11") > 0.2, stacks


@pytest.mark.full
@pytest.mark.parametrize("flags", [(), rubies.SYSTEM_YJIT], ids=["interpreted", "yjit"])
def test_sinatra_under_puma_is_whole_and_named(flags):
    with rubies.Puma(*flags) as server:
        start = sum(map(bench.cpu_seconds, server.workers()))
        with Recorder("-F", RATE_HZ, "--children", "-p", server.pid) as recording:
            while sum(map(bench.cpu_seconds, server.workers())) < start + 3:
                server.load(1)
        with Recorder("-e", "offcpu", "--exact", "--children", "-p", server.pid) as blocking:
            server.load(1)
    stacks = recording.stacks()
    whole, named = rubies.judge(stacks)
    assert whole >= 0.99 and named >= 0.995, Stacks(stacks - sound(stacks))
    assert stacks.share("Puma::Server#process_client", "Sinatra::Base#call", "Shop#list_orders") > 0.3, stacks
    waits, held_up = blocking.stacks(), blocking.stacks("--hide-idle")
    # Around the system call the thread may wait for the GVL, a lock or a page, and those waits are not idle.
    selecting = ("Puma::Server#handle_servers", "IO.select")
    assert waits.calling(*selecting).under("do_select"), waits
    assert not held_up.calling(*selecting).under("do_select"), held_up
    assert held_up.under(GVL), held_up
