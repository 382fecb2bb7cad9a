"""Debug files as builds make them, elfutils' debuginfod, and what other tools say of an address."""

import contextlib
import json
import re
import urllib.error
import urllib.request

from . import workloads
from .processes import Process, free_port, run, wait_for_port, wait_until


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]


def keep_debug(program, path, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", *options, program, path)
    return path


def strip(program, path, how="--strip-all"):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", how, program, path)
    return path


def functions(program, pattern):
    """The range of addresses of each function whose mangled name has a match."""
    rows = (line.split() for line in run("nm", "-S", "--defined-only", program).stdout.splitlines())
    return {row[3]: range(int(row[0], 16), int(row[0], 16) + int(row[1], 16))
            for row in rows if len(row) == 4 and row[2] in "tTW" and re.search(pattern, row[3])}


def file_offset(program):
    """The function from an address of code to its offset in the file."""
    offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E", run("readelf", "-lW", program).stdout).groups()
    return lambda linked: linked - int(address, 16) + int(offset, 16)


def llvm_places(program, addresses):
    """Maps each address to its (function, line) pairs, outermost first."""
    output = run("llvm-symbolizer", f"--obj={program}", "--output-style=JSON", "--functions=short",
                 input="".join(f"{address:#x}\n" for address in addresses)).stdout
    return {int(row["Address"], 16): [(each["FunctionName"], each["Line"]) for each in row["Symbol"][::-1]]
            for row in map(json.loads, output.splitlines())}


def client_of(url, cache):
    """The environment in which hearth asks that server."""
    return {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": cache, "no_proxy": "127.0.0.1"}


@contextlib.contextmanager
def debuginfod(folder):
    """The URL of a server that has indexed the files in the folder.

    It cannot be told which address to listen on, so a library makes that loopback.
    """
    port = free_port()
    env = {"LD_PRELOAD": workloads.build("native/loopback_only.c", "-shared", "-fPIC")}
    options = ["-F", "-d", ":memory:", "-p", port, "-t0", "-g0", "-c1"]
    with Process("debuginfod", *options, folder, env=env) as server:
        wait_for_port(port, server)
        url, opener = f"http://127.0.0.1:{port}", urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def serves(name, kind):
            with contextlib.suppress(urllib.error.HTTPError), opener.open(f"{url}/buildid/{name}/{kind}"):
                return True

        for name in map(build_id, folder.iterdir()):
            wait_until(lambda: serves(name, "debuginfo") or serves(name, "executable"), f"build {name}", 60)
        yield url
