"""Boots one of Debian's kernels in QEMU and runs the guest tests, or a command, in it. See scripts/vm."""

import argparse
import lzma
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time

from harness import BUILD, CACHE, HEARTH, ROOT, workloads

HERE = pathlib.Path(__file__).parent
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "virtio_blk", "crc32c_generic", "ext4", "overlay", "dm_mod",
           "fuse"]
X86_64_MODULES = ["btrfs"]
# With a host thread for each CPU, x86 guests crash when programs attach under load.
X86_64 = ["qemu-system-x86_64", "-accel", "tcg,thread=single", "-cpu", "Nehalem"]
# -icount is what gives the guest an instruction counter.
ARM64 = ["qemu-system-aarch64", "-M", "virt", "-accel", "tcg", "-cpu", "neoverse-n1", "-icount", "shift=3"]
# The kernel's check of its timer fails, and ends the boot, when the host is busy.
KERNEL_OPTIONS = "panic=-1 mitigations=off cryptomgr.notests no_timer_check"
PYTEST = ["/usr/bin/python3", "-m", "pytest", "--full"]


class Guest:
    def __init__(self, name):
        self.name = name
        self.files = CACHE / "guests" / name
        self.is_arm64 = name == "arm64"
        self.root = self.files if self.is_arm64 else pathlib.Path("/")
        self.hearth = BUILD / "arm64/hearth" if self.is_arm64 else HEARTH

    def fetch(self):
        subprocess.run([HERE / "fetch", self.name, self.files], check=True)

    def build_hearth(self):
        command, environment = ["make", "-s", "-C", ROOT], dict(os.environ)
        if self.is_arm64:
            command += ["BUILD=build/arm64", f"CC=clang --target=aarch64-linux-gnu --sysroot={self.root}",
                        "LDFLAGS=-fuse-ld=lld"]
            folders = [f"{self.root}/usr/{name}/pkgconfig" for name in ("lib/aarch64-linux-gnu", "share")]
            environment.update(PKG_CONFIG_SYSROOT_DIR=str(self.root), PKG_CONFIG_LIBDIR=":".join(folders))
        subprocess.run(command, env=environment, check=True)

    def modules(self):
        """Maps the names of MODULES and all that they need to their contents, in the order to load them."""
        paths = {path.name.split(".")[0].replace("-", "_"): path
                 for path in (self.files / "lib/modules").rglob("*.ko*")}
        ordered = {}

        def visit(name):
            # A module with no file is built into the kernel.
            if name in paths and name not in ordered:
                data = paths[name].read_bytes()
                data = lzma.decompress(data) if paths[name].suffix == ".xz" else data
                for needed in re.search(rb"\0depends=([^\0]*)", data)[1].decode().split(","):
                    visit(needed.replace("-", "_"))
                ordered[name] = data

        for name in MODULES + ([] if self.is_arm64 else X86_64_MODULES):
            visit(name)
        return ordered

    def write_initrd(self, work):
        tree, modules = work / "tree", self.modules()
        for folder in ("bin", "modules"):
            (tree / folder).mkdir(parents=True)
        shutil.copy(self.root / "bin/busybox", tree / "bin")
        shutil.copy(HERE / "init", tree)
        for name, data in modules.items():
            (tree / f"modules/{name}.ko").write_bytes(data)
        (tree / "settings").write_text(f"modules='{' '.join(modules)}' project={shlex.quote(str(ROOT))}\n")
        subprocess.run("find . | cpio --quiet -o -H newc >../initrd", shell=True, cwd=tree, check=True)

    def write_command(self, exchange, command):
        variables = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "TERM": "dumb",
                     "HEARTH": self.hearth, "HEARTH_GUEST": self.name, "PYTHONDONTWRITEBYTECODE": 1,
                     "HEARTH_CONTAINERS": CACHE / "containers"}
        words = ["env", *(f"{name}={value}" for name, value in variables.items()), *map(str, command)]
        # Through a pipe, so that the command does not take the console for a terminal.
        pipeline = f"set -o pipefail; cd {shlex.quote(str(ROOT))} && {shlex.join(words)} 2>&1 | cat"
        (exchange / "command").write_text(f"exec /bin/bash -c {shlex.quote(pipeline)}\n")

    def qemu_command(self, work):
        def share(tag, path, options="readonly=on,multidevs=remap"):
            return ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none,{options}"]

        console = "ttyAMA0" if self.is_arm64 else "ttyS0"
        return [
            *(ARM64 if self.is_arm64 else X86_64), "-smp", "2", "-m", "2G", "-nodefaults", "-display", "none",
            "-nic", "none", "-no-reboot", "-serial", "stdio", "-initrd", work / "initrd",
            "-kernel", next(self.files.glob("boot/vmlinuz-*")),
            "-append", f"console={console} quiet {KERNEL_OPTIONS}",
            "-drive", f"file={work}/disk,if=virtio,format=raw,cache=unsafe",
            "-drive", f"file={work}/spare-disk,if=virtio,format=raw,cache=unsafe",
            *share("root", self.root), *share("project", ROOT),
            *share("exchange", work / "exchange", "multidevs=remap"),
        ]

    def boot(self, work, command, timeout_s):
        """Runs a command as root in the project's folder, and returns its exit status."""
        exchange = work / "exchange"
        self.write_initrd(work)
        self.write_command(exchange, command)
        subprocess.run(["truncate", "-s", "512M", work / "disk", work / "spare-disk"], check=True)
        subprocess.run(["/sbin/mkfs.ext4", "-q", "-b4096", "-Elazy_itable_init=0", work / "disk"], check=True)
        if self.is_arm64:
            (self.root / ROOT.relative_to("/")).mkdir(parents=True, exist_ok=True)
        deadline = time.monotonic() + timeout_s
        with subprocess.Popen(self.qemu_command(work), stdin=subprocess.DEVNULL) as qemu:
            try:
                while qemu.poll() is None and time.monotonic() < deadline:
                    workloads.answer_guest(exchange, "aarch64" if self.is_arm64 else "x86_64",
                                           self.root if self.is_arm64 else None)
                    time.sleep(0.05)
            finally:
                qemu.kill()
        # QEMU exits with 0 even after a panic, so only the guest's own word counts.
        if not (exchange / "status").exists():
            sys.exit(f"scripts/vm: the {self.name} guest crashed, or did not finish in {timeout_s} s")
        return int((exchange / "status").read_text())

    def choose_tests(self, arguments):
        """Collects on the host, so that the guest imports only the files that it needs, already compiled."""
        found = subprocess.run([*PYTEST, "--collect-only", "-q", *arguments], cwd=ROOT, text=True,
                               env={**os.environ, "HEARTH_GUEST": self.name}, stdout=subprocess.PIPE)
        tests = re.findall(r"^tests/\S+\.py::.*", found.stdout, re.MULTILINE)
        if found.returncode or not tests:
            sys.exit(f"{found.stdout}scripts/vm: found no tests to run in the {self.name} guest")
        return tests


def parse_arguments():
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(
        prog="scripts/vm", usage="%(prog)s [OPTION]... GUEST [PYTEST ARGUMENT... | -- COMMAND [ARG]...]",
        description="Runs the tests marked guest and guest_only, or a command, on one of Debian's kernels.")
    parser.add_argument("--no-build", action="store_true", help="use hearth as it was last built")
    parser.add_argument("--keep", metavar="DIR", help="copy what the guest leaves in /run/exchange/keep here")
    parser.add_argument("--timeout", type=int, default=2400, metavar="SECONDS")
    parser.add_argument("guest", choices=["5.10", "6.1", "6.12", "arm64"])
    parser.add_argument("pytest", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser.parse_args(sys.argv[1:split]), sys.argv[split + 1:]


def main():
    options, command = parse_arguments()
    guest = Guest(options.guest)
    guest.fetch()
    if not options.no_build:
        guest.build_hearth()
    if not command:
        switches = [word for word in options.pytest if re.fullmatch(r"-[xsvq]+|--(tb|durations)=.*", word)]
        tests = guest.choose_tests([word for word in options.pytest if word not in switches])
        command = [*PYTEST, *switches, *tests]
    with tempfile.TemporaryDirectory(prefix="hearth-vm-") as directory:
        work = pathlib.Path(directory)
        (work / "exchange/keep").mkdir(parents=True)
        status = guest.boot(work, command, options.timeout)
        if options.keep:
            shutil.copytree(work / "exchange/keep", options.keep, dirs_exist_ok=True)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as failure:
        sys.exit(f"scripts/vm: {failure.cmd[0]} failed")
