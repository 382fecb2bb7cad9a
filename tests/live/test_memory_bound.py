"""The agent keeps to --max-memory, and what gives way is marked and counted."""

import os
import re

import pytest

from harness import Cgroup, hearth, hogs, wait_until
from harness.agents import Agent

MIB = 2**20
GETPPID = "tracepoint:syscalls:sys_enter_getppid"
NO_ROOM = "--max-memory leaves no room for its unwind table"


@pytest.fixture(name="cgroup")
def cgroup_fixture():
    with Cgroup() as cgroup:
        yield cgroup


def bounded_agent(tmp_path, cgroup, pooled_mb, events="cpu", **options):
    """One with that much to divide, beyond what it needs whatever happens."""
    arguments = ["--cgroup", cgroup, "-e", events, "-F", 499]
    refusal = hearth("agent", "--store", tmp_path / "store", *arguments, "--max-memory", "1M", status=2)
    least_mb = int(re.search(r"need at least (\d+)M", refusal.stderr)[1])
    return Agent(tmp_path / "store", *arguments, "--max-memory", f"{least_mb - 16 + pooled_mb}M", **options)


def of_part(agent, name, part):
    return agent.metrics()[f'hearth_memory_{name}{{part="{part}"}}']


def wait_for_shortage(agent, part):
    agent.wait_for_metric(f'hearth_memory_shortages_total{{part="{part}"}}', lambda count: count > 0)


def wait_for_samples(agent, count, event="cpu"):
    name = f'hearth_samples_total{{event="{event}"}}'
    wanted = agent.metrics()[name] + count
    agent.wait_for_metric(name, lambda samples: samples >= wanted)


def assert_bound_was_kept(agent, watch):
    assert watch.peak_mb * MIB <= agent.metrics()["hearth_memory_limit_bytes"]


def test_tables_that_fit_are_all_kept(tmp_path, cgroup):
    """Together they are 48 MB."""
    libraries = hogs.wide_libraries(tmp_path, 6, rows=1_000_000)
    with (Agent(tmp_path / "store", "--cgroup", cgroup, "-e", "cpu", "-F", 499) as agent,
          hogs.hog(cgroup, "library", *libraries)):
        wait_for_samples(agent, 150)
        metrics = agent.metrics()
        stacks = agent.finish().query().under("spin_in_library")
    assert 48e6 < metrics['hearth_memory_part_bytes{part="tables"}'] < metrics["hearth_bpf_memory_bytes"]
    for part in ("tables", "symbols"):
        assert metrics[f'hearth_memory_shortages_total{{part="{part}"}}'] == 0
    assert stacks.total() >= 100 and stacks.calling("main", "use_libraries", "work") == stacks


def test_tables_that_do_not_fit_are_marked_and_take_no_others_place(tmp_path, cgroup):
    libraries = hogs.wide_libraries(tmp_path, 40, rows=200_000)
    with bounded_agent(tmp_path, cgroup, 40) as agent:
        with hogs.MemoryWatch(agent) as watch, hogs.hog(cgroup, "library", *libraries):
            wait_for_samples(agent, 300)
            metrics = agent.metrics()
        assert_bound_was_kept(agent, watch)
        stacks = agent.finish().query().under("spin_in_library")
    # Each table is built once, and either stays or is refused for good.
    refused = [library for library in libraries if f"{library}: {NO_ROOM}" in agent.stderr]
    assert 25 <= len(refused) <= 36
    assert metrics['hearth_memory_shortages_total{part="tables"}'] <= len(refused)
    whole = stacks.calling("main", "use_libraries", "work")
    marked = stacks.calling("[incomplete]", "spin_in_library")
    assert whole.total() >= 10 and whole + marked == stacks
    assert 100 <= metrics['hearth_incomplete_stacks_total{event="cpu",reason="no_memory"}']


@pytest.mark.full
def test_an_idle_table_gives_way_and_a_busy_one_never(tmp_path, cgroup):
    """There is room for two of these tables."""
    busy, idle, late = hogs.wide_libraries(tmp_path, 3, rows=1_000_000)

    def whole(process):
        return agent.query().of(process).calling("main", "use_libraries", "work").total()

    with bounded_agent(tmp_path, cgroup, 100) as agent, hogs.hog(cgroup, "library", busy, name="busy"):
        with hogs.hog(cgroup, "library", idle, name="idle"):
            wait_until(lambda: whole("busy") and whole("idle"), "two tables")
        with hogs.hog(cgroup, "library", late, name="late"):
            wait_for_shortage(agent, "tables")
            agent.wait_for_metric('hearth_incomplete_stacks_total{event="cpu",reason="no_memory"}', bool)
            agent.wait_for_metric('hearth_whole_stack_ratio{event="cpu"}', lambda _: whole("late"))
        assert of_part(agent, "shortages_total", "tables") == 1
        stacks = agent.finish().query().of("busy").under("spin_in_library")
    assert stacks.whole() == stacks and f"{late}: {NO_ROOM}" in agent.stderr


def test_a_table_too_large_to_build_ends_stacks_but_keeps_names(tmp_path, cgroup):
    [library] = hogs.wide_libraries(tmp_path, 1, rows=1_000_000)
    with bounded_agent(tmp_path, cgroup, 17) as agent, hogs.hog(cgroup, "library", library):
        wait_for_samples(agent, 60)
        assert of_part(agent, "shortages_total", "symbols") == 1
        stacks = agent.finish().query().under("spin_in_library")
    assert stacks.total() >= 30 and stacks.calling("[incomplete]", "spin_in_library") == stacks
    assert agent.stderr.count(NO_ROOM) == 1


@pytest.mark.skipif(os.uname().release.startswith("5."), reason="the tables' room is allocated at the start")
def test_a_table_is_built_in_the_room_that_tables_have_left(tmp_path, cgroup):
    """It is 8 MB, and building it takes more than the 11 that symbols have."""
    [library] = hogs.wide_libraries(tmp_path, 1, rows=1_000_000)
    with bounded_agent(tmp_path, cgroup, 48) as agent:
        with hogs.MemoryWatch(agent) as watch, hogs.hog(cgroup, "library", library):
            wait_for_samples(agent, 60)
        assert_bound_was_kept(agent, watch)
        stacks = agent.finish().query().under("spin_in_library")
    assert stacks.total() >= 30 and stacks.calling("main", "use_libraries", "work") == stacks


def test_symbols_take_turns_in_their_room(tmp_path, cgroup):
    """Each file's are 1.3 MB, of 3.9 for all."""
    libraries = hogs.wide_libraries(tmp_path, 12, symbols=80_000)
    with bounded_agent(tmp_path, cgroup, 17) as agent:
        with hogs.MemoryWatch(agent) as watch, hogs.hog(cgroup, "library", *libraries):
            wait_for_samples(agent, 150)
        assert_bound_was_kept(agent, watch)
        assert 1e6 < of_part(agent, "part_bytes", "symbols") <= of_part(agent, "part_limit_bytes", "symbols")
        stacks = agent.finish().query()
    # The rest is the workload's start and its naps, whose cost depends on the machine.
    in_libraries = stacks.under("use_libraries", re.compile(r"^work$|^\[\d+-wide"))
    assert in_libraries.total() >= 75 and in_libraries.share("work", "spin_in_library") > 0.8


def test_symbols_that_never_fit_cost_their_own_names(tmp_path, cgroup):
    [library] = hogs.wide_libraries(tmp_path, 1, symbols=200_000)
    with bounded_agent(tmp_path, cgroup, 17) as agent, hogs.hog(cgroup, "library", library):
        wait_for_samples(agent, 60)
        assert of_part(agent, "shortages_total", "symbols") > 0
        stacks = agent.finish().query()
    assert stacks.calling("main", "use_libraries", "work", f"[{library.name}]").total() >= 30
    assert agent.stderr.count("leaves no room for its symbols") == 1


def test_children_share_their_parents_mappings(tmp_path, cgroup):
    """A copy for each would come to 5 MB in a second."""
    with (Agent(tmp_path / "store", "--cgroup", cgroup, "-e", "cpu", "-F", 499) as agent,
          hogs.fork_storm(tmp_path, cgroup)):
        before = of_part(agent, "part_bytes", "processes")
        wait_for_samples(agent, 400)
        wait_until(lambda: agent.query().under("spin_in_library").total() >= 20, "samples of children")
        assert of_part(agent, "part_bytes", "processes") < before + MIB
        stacks = agent.finish().query().under("spin_in_library")
    assert stacks.share("fork_children", "be_child", "work") > 0.9


@pytest.mark.parametrize("mode", ["mapping-forks", "living-forks"])
def test_mappings_that_do_not_fit_are_forgotten_and_read_again(mode, tmp_path, cgroup):
    with bounded_agent(tmp_path, cgroup, 32) as agent:
        with hogs.MemoryWatch(agent) as watch, hogs.fork_storm(tmp_path, cgroup, 300, 250, mode):
            wait_for_shortage(agent, "processes")
            wait_until(lambda: agent.query().under("be_child", "work", "spin_in_library").total() >= 20)
            # One process may be read between two checks.
            share = of_part(agent, "part_limit_bytes", "processes")
            assert of_part(agent, "part_bytes", "processes") < share + 2e5
        assert_bound_was_kept(agent, watch)
        stacks = agent.finish().query().under("spin_in_library")
    assert stacks.whole().calling("main", "fork_children", "be_child", "work") == stacks.whole()


def test_stacks_that_do_not_fit_are_counted_as_lost_until_there_is_room(tmp_path, cgroup):
    [library] = hogs.wide_libraries(tmp_path, 1)
    with bounded_agent(tmp_path, cgroup, 17, f"cpu,{GETPPID}") as agent:
        with hogs.MemoryWatch(agent) as watch, hogs.stack_storm(cgroup, depth=1500):
            wait_for_shortage(agent, "stacks")
            wait_for_samples(agent, 2000, GETPPID)
        assert_bound_was_kept(agent, watch)
        with hogs.hog(cgroup, "library", library):
            wait_until(lambda: agent.query().under("work", "spin_in_library"), "room for new stacks")
        lost = {name: count for name, count in agent.metrics().items() if "lost" in name and GETPPID in name}
        stacks = agent.finish().query("-e", GETPPID)
    assert lost[f'hearth_lost_samples_total{{event="{GETPPID}",cause="no_memory"}}'] > 0
    assert stacks.under("[lost]").total() == sum(lost.values())
    assert stacks.under("make_stacks")


def test_a_window_that_outgrows_its_memory_ends_early(tmp_path, cgroup):
    with bounded_agent(tmp_path, cgroup, 17, interval="1h") as agent:
        with hogs.MemoryWatch(agent) as watch, hogs.fork_storm(tmp_path, cgroup, 1, 1000):
            agent.wait_for_metric("hearth_store_windows_total", lambda count: count >= 2)
        assert_bound_was_kept(agent, watch)
        # Neither an early end nor a pause in reading is a shortage.
        metrics = agent.metrics()
        lost = metrics.get('hearth_lost_samples_total{event="cpu",cause="no_memory"}')
        assert lost or metrics['hearth_memory_shortages_total{part="window"}'] == 0
        assert 'hearth_memory_shortages_total{part="inbox"}' not in metrics
        assert agent.finish().query().under("be_child", "work")


def test_the_bound_is_read_from_the_config_file(tmp_path, cgroup):
    (tmp_path / "conf").write_text("max-memory = 1G\n")
    with Agent(tmp_path / "store", "--cgroup", cgroup, "-e", "cpu", "--config", tmp_path / "conf") as agent:
        metrics = agent.metrics()
    shares = sum(limit for name, limit in metrics.items() if "part_limit" in name)
    assert metrics["hearth_memory_bytes"] + shares < metrics["hearth_memory_limit_bytes"] == 2**30
    assert "needs some memory" in hearth("agent", "--max-memory", 0, status=2).stderr
