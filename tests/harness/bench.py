"""What the benchmarks in tests/bench share: costs of processes, runs in turn, and tables of ratios."""

import collections
import contextlib
import ctypes
import os
import pathlib
import resource
import statistics
import struct
import subprocess
import tempfile
import time

from .environment import ARCH
from .processes import companions

BPF_PROG_LOAD, BPF_PROG_GET_FD_BY_ID, BPF_OBJ_GET_INFO_BY_FD = 5, 13, 15
BPF_RAW_TRACEPOINT_OPEN, BPF_ENABLE_STATS = 17, 32
BPF_LINK_CREATE, BPF_TRACE_UPROBE_MULTI = 28, 48
BPF_PROG_TYPE_KPROBE, BPF_PROG_TYPE_RAW_TRACEPOINT = 2, 17

Cost = collections.namedtuple("Cost", "wall_s cpu_s peak_mb")


def children_cpu_seconds():
    """The CPU time of all the child processes that have been waited for so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(*argv, stdout=os.devnull, **options):
    """Runs a command to its end, with its output in the file `stdout`. The Cost includes its children."""
    with open(stdout, "wb") as output, tempfile.NamedTemporaryFile("r") as peak:
        # A child of this process would start with Python's own peak as its peak; one of time(1) does not.
        command = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, argv)]
        cpu_before_s, start = children_cpu_seconds(), time.perf_counter()
        result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, **options)
        wall_s, cpu_s = time.perf_counter() - start, children_cpu_seconds() - cpu_before_s
        assert result.returncode == 0, f"{argv} failed:\n{result.stderr.decode(errors='replace')}"
        return Cost(wall_s, cpu_s, int(peak.read()) / 1024)


def cpu_seconds(pid):
    """The CPU time so far of a running process, its ended threads and its deputies included."""
    return sum(map(_own_cpu_seconds, [pid, *companions(pid, "hearth-deputy")]))


def _own_cpu_seconds(pid):
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0, f"no process {pid}"
    return time.clock_gettime(clock.value)


def _fields(path):
    pairs = (line.partition(":") for line in path.read_text().splitlines())
    return {name: value.strip() for name, _, value in pairs}


def peak_mb(pid):
    return int(_fields(pathlib.Path(f"/proc/{pid}/status"))["VmHWM"].split()[0]) / 1024


def bpf_objects(pid, kind):
    """Maps the ID of each BPF "prog", "map" or "link" that a process holds to what fdinfo says of it."""
    objects = {}
    for path in pathlib.Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if f"{kind}_type" in (fields := _fields(path)):
                objects[int(fields[f"{kind}_id"])] = fields
    return objects


def bpf_seconds(pid):
    """The run time so far of a process's BPF programs. It advances only inside bpf_statistics()."""
    return sum(int(program["run_time_ns"]) for program in bpf_objects(pid, "prog").values()) / 1e9


def bpf_map_mb(pid):
    return sum(int(bpf_map["memlock"]) for bpf_map in bpf_objects(pid, "map").values()) / 2**20


def _bpf(command, attributes):
    sys_bpf = {"x86_64": 321, "aarch64": 280}[ARCH]
    result = ctypes.CDLL(None, use_errno=True).syscall(sys_bpf, command, attributes, len(attributes))
    assert result >= 0, f"BPF command {command} failed: {os.strerror(ctypes.get_errno())}"
    return result


@contextlib.contextmanager
def _bpf_descriptor(command, attributes):
    descriptor = _bpf(command, attributes)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def bpf_program_name(program_id):
    """The kernel keeps its first 15 characters."""
    name_offset, name_size = 64, 16
    info = ctypes.create_string_buffer(name_offset + name_size)
    with _bpf_descriptor(BPF_PROG_GET_FD_BY_ID, struct.pack("I", program_id)) as program:
        request = struct.pack("IIQ", program, len(info), ctypes.addressof(info))
        _bpf(BPF_OBJ_GET_INFO_BY_FD, ctypes.create_string_buffer(request, len(request)))
    return info.raw[name_offset:].rstrip(b"\0").decode()


def bpf_statistics():
    """Makes the kernel time BPF programs for the length of the block, which adds some 30 ns to each run."""
    return _bpf_descriptor(BPF_ENABLE_STATS, bytes(4))


def _empty_program(kind, attach_type=0):
    return_zero = ctypes.create_string_buffer(struct.pack("B7xB7x", 0xB7, 0x95))
    licence = ctypes.create_string_buffer(b"Dual BSD/GPL")
    return _bpf(BPF_PROG_LOAD, struct.pack(
        "IIQQ44xI", kind, 2, *map(ctypes.addressof, (return_zero, licence)), attach_type))


@contextlib.contextmanager
def empty_uprobe(pid, path, file_offset):
    """Places a probe whose program only returns, in one process. It needs Linux 6.10."""
    name, offset = ctypes.create_string_buffer(os.fsencode(path)), ctypes.c_uint64(file_offset)
    with contextlib.ExitStack() as stack:
        program = _empty_program(BPF_PROG_TYPE_KPROBE, BPF_TRACE_UPROBE_MULTI)
        stack.callback(os.close, program)
        stack.enter_context(_bpf_descriptor(BPF_LINK_CREATE, struct.pack(
            "4I4Q4I", program, 0, BPF_TRACE_UPROBE_MULTI, 0, *map(ctypes.addressof, (name, offset)), 0, 0,
            1, 0, pid, 0)))
        yield


@contextlib.contextmanager
def empty_programs(*tracepoints):
    """Attaches a program that only returns to each tracepoint: the least that any tool there can cost."""
    with contextlib.ExitStack() as stack:
        for tracepoint in tracepoints:
            name = ctypes.create_string_buffer(tracepoint.encode())
            program = _empty_program(BPF_PROG_TYPE_RAW_TRACEPOINT)
            stack.callback(os.close, program)
            stack.enter_context(_bpf_descriptor(BPF_RAW_TRACEPOINT_OPEN,
                                                struct.pack("QI", ctypes.addressof(name), program)))
        yield


def alternate(contenders, rounds=5):
    """Calls each of {name: function} in turn, so that a drifting machine treats all alike.

    Returns {name: [each round's result]}. HEARTH_BENCH_ROUNDS overrides `rounds`.
    """
    results = {name: [] for name in contenders}
    for number in range(int(os.environ.get("HEARTH_BENCH_ROUNDS", rounds))):
        for name in list(contenders)[::-1 if number % 2 else 1]:
            results[name].append(contenders[name]())
    return results


def show(title, results, unit, field=None, peer=None, goal=None):
    """Prints the median, the range and the ratio to `peer` of each contender, and returns the medians.

    `field` picks an attribute of each result, as "cpu_s" of a Cost. `goal` is printed beside the title.
    """
    values = {name: [getattr(run, field) if field else run for run in runs] for name, runs in results.items()}
    medians = {name: statistics.median(runs) for name, runs in values.items()}
    print(f"\n{title}" + (f"  (goal: {goal})" if goal else ""))
    for name, runs in values.items():
        spread = f"{min(runs):.4g} to {max(runs):.4g}, {len(runs)} runs"
        ratio = f"{medians[name] / medians[peer]:.3g} x {peer}" if medians.get(peer) and name != peer else ""
        print(f"  {name:<32} {medians[name]:>10.5g} {unit:<6} {spread:<32} {ratio}".rstrip(), flush=True)
    return medians
