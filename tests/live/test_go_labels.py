"""Go's pprof labels on samples, against a program that knows which labels each of its functions has."""

import collections
import gzip
import re

import pytest

from harness import GUEST, Recorder, assert_near, go, hearth, protoc, record, wait_until
from harness.agents import Agent
from harness.java import wait_for_cpu
from harness.native import assert_share
from harness.receivers import Otlp, Pyroscope

BOTH_FORMS = go.versions([go.NEWEST])
STEPS = {"touch": "main.touchPages", "nap": "main.nap", "blocked": "main.blockInKernel"}


def label_sets(recording):
    """Each sample's labels, as pprof's own readers see them."""
    profile = protoc.decode("pprof.Profile", gzip.decompress(recording.path.read_bytes()))
    text = [string.decode() for string in profile["text"]]
    return [{text[label.key]: text[label.text] for label in sample["label"]} for sample in profile["sample"]]


def record_scene(spawn, compiler, scene, *options):
    process = go.start_scene(spawn, go.scenes(compiler), scene)
    return process, record(*options, "-d", "2s" if GUEST else "0.5s", "-p", process.pid)


@pytest.mark.guest("5.10", "6.1", "arm64")
@pytest.mark.parametrize("compiler", go.versions())
def test_each_sample_has_the_labels_of_its_moment(spawn, compiler):
    """The labels change every few microseconds, and their memory is used again."""
    process = go.start_scene(spawn, go.scenes(compiler), "shares")
    with Recorder("-F", 199 if GUEST else 4999, "-p", process.pid) as recording:
        wait_for_cpu(process.pid, 2 if GUEST else 1.2)
    totals, busy = {}, recording.stacks().under("main.spin")
    for name in ("checkout", "search", "health"):
        labelled = recording.stacks("--where", f"endpoint=/{name}", "--where", "tier=gold").under("main.spin")
        assert labelled.whole().under(f"main.{name}") == labelled.whole(), name
        assert_share(labelled, busy.under(f"main.{name}"), share=0.9 if GUEST else 0.98, at_least=10)
        totals[name] = labelled.total()
    shares = {name: total / sum(totals.values()) for name, total in totals.items()}
    assert_near(shares, {"checkout": 0.6, "search": 0.3, "health": 0.1}, abs=0.12 if GUEST else 0.03)


@pytest.mark.full
@pytest.mark.parametrize("compiler", BOTH_FORMS)
def test_every_kind_of_event_has_them(spawn, compiler):
    """One goroutine has been in its system call since before the recording."""
    call = "tracepoint:syscalls:sys_enter_munmap"
    _, recording = record_scene(spawn, compiler, "events", "-e", f"faults,offcpu,wakeup,switches,{call}")
    for event, step in [("faults", "touch"), (call, "touch"), ("offcpu", "nap"), ("wakeup", "nap"),
                        ("switches", "nap"), ("offcpu", "blocked")]:
        own = recording.stacks("-e", event).where(
            lambda stack: STEPS[step] in (stack[:stack.index("--")] if "--" in stack else stack))
        assert_share(own & recording.stacks("-e", event, "--where", f"step={step}"), own, 0.9, at_least=1)
    assert not recording.stacks("-e", "faults", "--where", "step=nap").under(STEPS["touch"])


@pytest.mark.parametrize("event", ["faults", *(pytest.param(event, marks=pytest.mark.full)
                                               for event in ("offcpu", "tasks"))])
@pytest.mark.parametrize("compiler", BOTH_FORMS)
def test_labels_past_the_bounds_and_those_that_pose_as_hearths(spawn, compiler, event):
    process, recording = record_scene(spawn, compiler, "odd", "-e", event)
    cases = collections.defaultdict(list)
    for labels in label_sets(recording):
        assert labels["pid"] == str(process.pid) and labels.get("state") != "odd"
        assert "container" not in labels and "service.name" not in labels
        case = {"too_many": "many", "unread": None}.get(labels.get("labels_lost"), labels.get("case"))
        cases[case].append(labels)
    assert cases.keys() == {None, "many", "full", "long", "posing"}
    for labels in cases["many"] + cases["full"]:
        numbered = {key: value for key, value in labels.items() if key.startswith("key")}
        assert len(numbered) + ("case" in labels) == 16
        assert all(value == key.replace("key", "value") for key, value in numbered.items())
    assert not any("labels_lost" in labels for labels in cases["full"] + cases["posing"])
    for labels in cases["long"]:
        assert labels["k" * 64 + "…"] == "€" * 42 + "…" and labels["labels_lost"] == "too_long"
    renamed = {"go_pid": "1", "go_container": "other", "go_state": "odd", "go_service.name": "bank",
               "go_go_pid": "2", "go_": "blank", "go_labels_lost": "none", "bytes": r"a\x00\xff",
               "go_hearth.event": "cpu"}
    assert all(renamed.items() <= labels.items() for labels in cases["posing"])
    assert re.search(r"\d samples? ha(s|ve) labels_lost=too_many: ", recording.stderr), recording.stderr
    assert "labels_lost=too_long: " in recording.stderr


@pytest.mark.full
def test_a_label_for_each_request_costs_the_others_nothing(spawn):
    process = go.start_scene(spawn, go.scenes(), "requests")

    def naps():
        with open(f"/proc/{process.pid}/stat") as stat:
            return int(stat.read().rsplit(")")[1].split()[7]) // 16

    with Recorder("-e", "faults", "--exact", "-p", process.pid) as recording:
        start = naps()
        wait_until(lambda: naps() > start + 400, "400 requests")
    values = {labels["request"] for labels in label_sets(recording) if "request" in labels}
    assert "[other]" in values and len(values) == 257
    touching = recording.stacks().under("main.touchPages")
    assert_share(recording.stacks("--where", "tenant=shop").under("main.touchPages"), touching, share=0.9)
    merged = recording.stacks("--where", "request=[other]")
    assert merged == recording.stacks("--where", "labels_lost=too_varied")
    assert "labels_lost=too_varied: " in recording.stderr


@pytest.mark.full
def test_too_many_combinations_cost_the_most_varied_key_its_values():
    recording = record("-e", "faults", "--exact", "--", go.scenes(), "combinations")
    sets = {(labels["user"], labels["route"], labels["tenant"], labels.get("labels_lost"))
            for labels in label_sets(recording) if "tenant" in labels}
    assert sum(lost is None for *_, lost in sets) == 1024
    merged = {(user, tenant) for user, _, tenant, lost in sets if lost == "too_varied"}
    assert merged == {("[other]", "shop")} and ("[other]", "19", "shop", "too_varied") in sets


@pytest.mark.full
def test_they_reach_pyroscope_and_otlp_with_the_agents_own(spawn, store):
    process = go.start_scene(spawn, go.scenes(), "odd")
    with Pyroscope() as pyroscope, Otlp() as otlp, Agent(
            store, "-e", "tasks", "-p", process.pid, "--label", "zone=a",
            "--push", f"pyroscope={pyroscope.url}", "--push", f"otlp={otlp.url}"):
        for receiver in (pyroscope, otlp):
            wait_until(lambda: any(("case", "posing") in labels for series in list(receiver.series)
                                   for _, labels in series.stacks), "the goroutines")
    assert all(series.labels["zone"] == "a" and "case" not in series.labels
               for series in pyroscope.series + otlp.series)


@pytest.mark.full
def test_a_sample_from_before_the_table_is_loaded_has_its_labels_or_says_so():
    script = f"echo $$; exec {go.scenes()} shares"
    with Recorder("-F", 999, "--", "sh", "-c", script, env={"HEARTH_DEBUG": "verifier"}) as recording:
        recording.wait_for("ready\n").wait_for("prog 'walk_go_heap_perf'")
        wait_for_cpu(int(recording.stdout.split()[0]), 0.4)
        recording.wait()
    busy = recording.stacks().under("main.checkout")
    labelled = recording.stacks("--where", "endpoint=/checkout").under("main.checkout")
    unread = recording.stacks("--where", "labels_lost=unread").under("main.checkout")
    assert labelled, recording.stderr
    assert_share(labelled + unread, busy)


@pytest.mark.full
def test_a_label_in_a_page_that_the_program_has_not_touched(spawn):
    process = go.start_scene(spawn, go.scenes(), "untouched")
    with Recorder("-F", 499, "-p", process.pid) as recording:
        wait_for_cpu(process.pid, 1)
    labelled = recording.stacks("--where", "format=ELF")
    unread = recording.stacks("--where", "labels_lost=unread")
    assert labelled and unread, recording.stderr
    assert_share((labelled + unread).under("main.spin"), recording.stacks().under("main.spin"))


@pytest.mark.full
def test_they_reach_the_agents_store_and_pages(spawn, store, tmp_path):
    process = go.start_scene(spawn, go.scenes(), "shares")
    with Agent(store, "-e", "cpu", "-F", 199, "-p", process.pid) as agent:
        agent.settle()
        stacks = wait_until(lambda: agent.query("--where", "endpoint=/search").under("main.spin"), "samples")
        assert stacks.under("main.search") == stacks
    hearth("query", "--store", store, "-o", tmp_path / "page.html")
    assert '"endpoint":"' in (tmp_path / "page.html").read_text()
