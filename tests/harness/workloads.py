"""Compiles the programs in tests/workloads on demand, into a cache under build/.

A guest compiles nothing: it leaves a request in the folder that it shares with scripts/vm, which builds for
the guest's architecture at the host's speed.
"""

import fcntl
import hashlib
import json
import os
import pathlib
import shutil
import subprocess

from .environment import ARCH, BUILD, CACHE, GUEST, ROOT
from .processes import wait_until

SOURCES = ROOT / "tests/workloads"
EXCHANGE = pathlib.Path("/run/exchange")
FRAME_POINTERS = ("-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")


def build(source, *flags, name=None, compiler=None):
    """Returns the path of the program made from tests/workloads/SOURCE, a .c, .cpp, .S, .go or .java file.

    C and C++ get `-O2 -g -pthread` and then `flags`, which may name libraries and further sources. The file
    is called `name`, by default the source's stem. For Java the result is the class path. For Go,
    `compiler` is a folder of the cache.
    """
    request = {"source": str(source), "flags": list(map(str, flags)), "name": name, "compiler": compiler}
    directory = _ask_host(request) if GUEST else compile_request(request, ARCH)
    return directory if str(source).endswith(".java") else directory / _output_name(request)


def java(source, *jvm_flags):
    """The command that runs a Java workload whose class is named as its file."""
    return ["java", *jvm_flags, "-cp", build(source), pathlib.Path(source).stem]


def _output_name(request):
    return request["name"] or pathlib.Path(request["source"]).stem


def _key(request, arch):
    source = SOURCES / request["source"]
    named = [SOURCES / flag for flag in request["flags"] if os.path.isfile(SOURCES / flag)]
    digest = hashlib.sha256(json.dumps([request, arch]).encode())
    for path in [source, *named, *sorted({*SOURCES.glob("*.h"), *source.parent.glob("*.h")})]:
        digest.update(path.read_bytes())
    return f"{source.stem}-{digest.hexdigest()[:16]}"


def _command(request, directory, sysroot):
    source, flags = str(SOURCES / request["source"]), request["flags"]
    output = directory / _output_name(request)
    if source.endswith(".java"):
        return ["javac", "-g", "-encoding", "UTF-8", "-d", directory, *flags, source]
    if source.endswith(".go"):
        settings = [f"GOCACHE={BUILD}/go", *(["GOARCH=arm64"] if sysroot else [])]
        if 'import "C"' in pathlib.Path(source).read_text():
            cross = f"clang --target=aarch64-linux-gnu --sysroot={sysroot} -fuse-ld=lld -Qunused-arguments"
            settings += ["CGO_ENABLED=1", f"CC={cross if sysroot else 'gcc'}"]
        go = CACHE / request["compiler"] / "bin/go" if request["compiler"] else "go"
        return ["env", *settings, go, "build", "-o", output, *flags, source]
    is_cpp = source.endswith((".cpp", ".cc"))
    compiler = [request["compiler"] or ("g++" if is_cpp else "gcc")]
    if sysroot:
        compiler = ["clang++" if is_cpp else "clang", "--target=aarch64-linux-gnu", f"--sysroot={sysroot}",
                    "-fuse-ld=lld", "-Wno-unknown-attributes"]
    return [*compiler, "-O2", "-g", "-pthread", "-D_GNU_SOURCE=", f"-I{SOURCES}", "-o", output, source,
            *flags]


def compile_request(request, arch, sysroot=None):
    """Returns the folder that holds the result. With `sysroot`, it is cross-built for arm64."""
    directory = BUILD / "workloads" / _key(request, arch)
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / ".built", "a+") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        if not os.fstat(mark.fileno()).st_size:
            result = subprocess.run(_command(request, directory, sysroot), cwd=SOURCES, text=True,
                                    stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            assert result.returncode == 0, f"cannot build {request['source']}:\n{result.stdout}"
            mark.write("yes\n")
    return directory


def _write_whole(path, text):
    path.with_suffix(".part").write_text(text)
    path.with_suffix(".part").rename(path)


def _ask_host(request):
    key = hashlib.sha256(json.dumps(request).encode()).hexdigest()[:16]
    local = pathlib.Path("/tmp/workloads") / key
    if not local.exists():
        answer = EXCHANGE / f"{key}.answer"
        _write_whole(EXCHANGE / f"{key}.request", json.dumps(request))
        wait_until(answer.exists, f"the host to build {request['source']}", timeout=120)
        assert not answer.read_text(), answer.read_text()
        # Without the host's times: by a clock that is behind, a file would be written while it runs.
        shutil.copytree(EXCHANGE / key, local, copy_function=shutil.copy)
    return local


def answer_guest(exchange, arch, sysroot):
    """The host's side: builds what a guest has asked for. An empty answer means success."""
    for path in exchange.glob("*.request"):
        request, failure = json.loads(path.read_text()), ""
        path.unlink()
        try:
            shutil.copytree(compile_request(request, arch, sysroot), path.with_suffix(""), dirs_exist_ok=True)
        except (AssertionError, OSError) as error:
            failure = str(error)
        _write_whole(path.with_suffix(".answer"), failure)
