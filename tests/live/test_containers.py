"""The labels of containers: under Debian's own systemd-nspawn and LXC, and from inside a pod."""

import os
import pathlib
import shutil
import textwrap

import pytest

from harness import GUEST, Cgroup, run, wait_until
from harness.agents import Agent, Worker, orders_program, query
from harness.systemd import Systemd
from harness.truth import RATE_HZ

# scripts/vm names the folder into which scripts/setup has unpacked them.
RUNTIMES = pathlib.Path(os.environ.get("HEARTH_CONTAINERS", "/nonexistent"))
LIBRARIES = f"{RUNTIMES}/usr/lib/x86_64-linux-gnu:{RUNTIMES}/usr/lib/x86_64-linux-gnu/systemd"
POD, CONTAINER = "5f1b7c1e-8a3d-4c2b-9e6f-0a1b2c3d4e5f", "0123456789abcdef" * 4
RECORDING = ["-e", "cpu,offcpu,faults", "-F", RATE_HZ]


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


class Root:
    """A container's root, which borrows /usr. Its script /start runs a Worker's program as `process`."""

    def __init__(self, path, process, cleanup):
        self.path = path
        write_files(path, {"etc/os-release": "ID=test\n", "etc/machine-id": "", "log": "",
                           "start": f"#!/bin/sh\nexec /{process} </orders >/log\n"})
        (path / "start").chmod(0o755)
        for name in ("usr", "proc", "sys", "dev"):
            (path / name).mkdir()
        for name in ("bin", "sbin", "lib", "lib64"):
            (path / name).symlink_to(f"usr/{name}")
        run("mount", "--bind", "/usr", path / "usr")
        cleanup.callback(run, "umount", "--lazy", path / "usr")
        shutil.copy(orders_program(), path / process)
        os.mkfifo(path / "orders")
        self.orders = cleanup.enter_context(open(path / "orders", "r+b", buffering=0))

    def wait_for(self, text, read_runtimes_log=str):
        try:
            wait_until(lambda: text in (self.path / "log").read_text(), f"{text} in {self.path}")
        except AssertionError as failure:
            raise AssertionError(f"{failure}\n{read_runtimes_log()}") from None

    def work(self):
        self.orders.write(b"spin 200\ntouch 400\n")
        self.wait_for("done 2")


@pytest.fixture
def home(cleanup):
    assert GUEST
    if not RUNTIMES.exists():
        pytest.skip("scripts/setup --full has not unpacked systemd-nspawn and LXC")
    path = pathlib.Path("/run/hearth-test")
    path.mkdir()
    run("mount", "-t", "tmpfs", "none", path)
    cleanup.callback(path.rmdir)
    cleanup.callback(run, "umount", "--lazy", path)
    return path


def assert_labelled(store, process, **labels):
    """Only its samples have these labels, and all of them do: also those of its thread that never wakes."""
    conditions = [f"--where={key}={value}" for key, value in labels.items()]
    for event, function in (("cpu", "spin_first"), ("faults", "touch_pages"), ("offcpu", "echo")):
        labelled = query(store, "-e", event, *conditions)
        assert labelled.under(function).total() > 0, (process, event, labels)
        assert labelled == query(store, "-e", event, f"--where=process={process}"), (process, event, labels)


def record_work(store, roots, *target):
    with Agent(store, *target, *RECORDING, interval="1s") as agent:
        for root in roots:
            root.work()
        agent.settle()
        agent.finish()


BUS = """
    <busconfig>
      <type>system</type>
      <listen>systemd:</listen>
      <policy context="default">
        <allow own="*"/> <allow send_destination="*"/> <allow receive_sender="*"/>
      </policy>
    </busconfig>
"""


def service(home, command, *lines):
    return "\n".join(["[Service]", f"Environment=LD_LIBRARY_PATH={LIBRARIES}", f"ExecStart={command}",
                      f"StandardOutput=append:{home}/log", *lines, ""])


@pytest.mark.guest_only("6.12")
def test_systemd_nspawn(home, cgroup, cleanup, tmp_path):
    """In the three ways that give a container a unit. The first runs a systemd of its own."""
    booted, registered, unregistered = roots = [
        Root(home / machine, process, cleanup)
        for machine, process in (("web-1", "shop"), ("web-2", "cart"), ("web-3", "till"))]
    nspawn = f"{RUNTIMES}/usr/bin/systemd-nspawn --quiet"
    after_machined = "[Unit]\nAfter=machined.service\n"
    targets = {"sysinit.target": "[Unit]\n", "basic.target": "[Unit]\n"}
    write_files(booted.path / "units", {**targets, "default.target": "[Unit]\nWants=shop.service\n",
                                        "shop.service": "[Service]\nExecStart=/start\n"})
    write_files(home, {"bus.conf": BUS, "log": "", "state/empty": ""})
    write_files(home / "units", {
        **targets,
        "multi-user.target": "[Unit]\nWants=dbus.socket dbus.service machined.service "
                             "systemd-nspawn@web-1.service registered.service unregistered.service\n",
        "dbus.socket": "[Socket]\nListenStream=/run/dbus/system_bus_socket\n",
        "dbus.service": service(
            home, f"dbus-daemon --config-file={home}/bus.conf --systemd-activation", "Type=notify"),
        "machined.service": service(home, RUNTIMES / "lib/systemd/systemd-machined", "Type=dbus",
                                    "BusName=org.freedesktop.machine1"),
        "systemd-nspawn@.service": service(
            home, f"{nspawn} --keep-unit --boot -E SYSTEMD_UNIT_PATH=/units -E SYSTEMD_GENERATOR_PATH= "
                  f"-E SYSTEMD_ENVIRONMENT_GENERATOR_PATH= -D {home}/%i --machine=%i",
            "Slice=machine.slice", "Delegate=yes", after_machined),
        "registered.service": service(home, f"{nspawn} -D {registered.path} /start", after_machined),
        "unregistered.service": service(home, f"{nspawn} --register=no -D {unregistered.path} /start",
                                        after_machined),
    })
    systemd = cleanup.enter_context(Systemd(home, cgroup))
    for root in roots:
        root.wait_for("ready", lambda: (home / "log").read_text() + systemd.stderr)
    store = tmp_path / "store"
    record_work(store, roots, "--cgroup", cgroup.path / "machine.slice")

    assert_labelled(store, "shop", container="web-1", unit="shop.service")
    assert_labelled(store, "cart", container="web-2", unit=r"machine-web\x2d2.scope")
    assert_labelled(store, "till", container="web-3", unit="web-3.scope")
    asleep = ["-e", "offcpu", "--where"]
    assert query(store, *asleep, "container=web-1").processes() == {"systemd", "shop"}
    assert query(store, *asleep, "unit=systemd-nspawn@web-1.service").processes() == {"systemd-nspawn"}


PROXMOX = """
    lxc.cgroup.dir.monitor = lxc.monitor/101
    lxc.cgroup.dir.container = lxc/101
    lxc.cgroup.dir.container.inner = ns
"""
ADD_VERSION_1 = """
    mount -t tmpfs none /sys/fs/cgroup
    mount --mkdir -t cgroup -o none,name=systemd none /sys/fs/cgroup/systemd
    mount --mkdir -t cgroup -o freezer none /sys/fs/cgroup/freezer
    mount --mkdir -t cgroup -o devices none /sys/fs/cgroup/devices
"""


@pytest.mark.guest_only("6.12")
@pytest.mark.last
@pytest.mark.parametrize("mounts", [":", ADD_VERSION_1], ids=["v2", "v1"])
def test_lxc(home, cleanup, spawn, tmp_path, mounts):
    """With LXC's own layout, which LXD and Incus use too, and with Proxmox's settings.

    LXC leaves cgroups behind, and so the hierarchies of version 1 stay.
    """
    roots, monitors = [], []
    for name, process, settings in (("web-1", "shop", ""), ("101", "cart", PROXMOX)):
        root = Root(home / name / "root", process, cleanup)
        write_files(home / name, {"config": textwrap.dedent(settings) + textwrap.dedent(f"""
            lxc.rootfs.path = dir:{root.path}
            lxc.rootfs.mount = {RUNTIMES}/usr/lib/x86_64-linux-gnu/lxc/rootfs
            lxc.net.0.type = empty
            lxc.apparmor.profile = unchanged
            lxc.console.path = none
        """)})
        monitor = spawn("unshare", "--mount", "sh", "-ec", f'{mounts}\nexec "$@"', "sh",
                        RUNTIMES / "usr/bin/lxc-start", "--foreground", "-P", home, "-n", name,
                        "--", "/start", env={"LD_LIBRARY_PATH": LIBRARIES})
        cleanup.callback(monitor.wait)
        cleanup.callback(root.orders.close)
        root.wait_for("ready", lambda: monitor.stderr)
        roots.append(root)
        monitors.append(str(monitor.pid))
    store = tmp_path / "store"
    record_work(store, roots, "--children", "-p", ",".join(monitors))

    assert "lxc-start" in query(store, "-e", "offcpu").processes()
    assert_labelled(store, "shop", container="web-1")
    assert_labelled(store, "cart", container="101")
    assert query(store, "--where=cgroup=/lxc/101/ns").processes() == {"cart"}


def in_cgroup_namespace(version):
    """As in a container, /sys/fs/cgroup then shows only the cgroup that the command was started in."""
    kind = "cgroup2" if version == 2 else "cgroup -o pids"
    return ["unshare", "--cgroup", "--mount", "sh", "-ec",
            f'umount -R /sys/fs/cgroup; mount -t {kind} none /sys/fs/cgroup; exec "$@"', "sh"]


def make_pod(parent, uid, container, version):
    if version == 1:
        return parent.child("kubepods").child(f"pod{uid}").child(container)
    pod = parent.child("kubepods.slice").child(f"kubepods-pod{uid.replace('-', '_')}.slice")
    return pod.child(f"cri-containerd-{container}.scope")


@pytest.mark.parametrize("version", [2, 1])
@pytest.mark.parametrize("from_a_pod", [True, False], ids=["from a pod", "by cgroup"])
def test_pods(version, from_a_pod, cleanup, tmp_path):
    """The DaemonSet's agent may have a cgroup namespace, in which /proc names no pod for its own sidecar."""
    node = cleanup.enter_context(Cgroup("pids" if version == 1 else None, version))
    own_pod, sidecar = POD.replace("5f", "00"), "b" * 64
    workers = [cleanup.enter_context(Worker(name, cgroup=make_pod(node, pod, container, version)))
               for name, pod, container in (("shop", POD, CONTAINER), ("cart", own_pod, sidecar))]
    store, pids = tmp_path / "store", ",".join(str(worker.pid) for worker in workers)
    target = ["-p", pids] if from_a_pod else ["--cgroup", node]
    inside = {"prefix": in_cgroup_namespace(version), "cgroup": make_pod(node, own_pod, "a" * 64, version)}
    with Agent(store, *target, *RECORDING, **inside if from_a_pod else {}) as agent:
        for worker in workers:
            worker.do("spin", 200)
            worker.do("touch", 400)
        agent.settle()
        agent.finish()
    assert_labelled(store, "shop", pod=POD, container=CONTAINER)
    assert_labelled(store, "cart", pod=own_pod, container=sidecar)


@pytest.mark.guest_only("6.12")
def test_a_hosts_cgroup_is_a_target_from_a_cgroup_namespace(cgroup, cleanup, tmp_path):
    """hearth finds it through the machine's first process, so this is for a guest."""
    container = make_pod(cgroup, POD, CONTAINER, 2)
    worker = cleanup.enter_context(Worker("shop", cgroup=container))
    cleanup.enter_context(Worker("stranger", cgroup=cgroup.child("beside")))
    store, path = tmp_path / "store", f"/{container.path.relative_to(cgroup.path.parent)}"
    with Agent(store, "--cgroup", path, *RECORDING, prefix=in_cgroup_namespace(2),
               cgroup=cgroup.child("agent")) as agent:
        worker.do("spin", 200)
        worker.do("touch", 400)
        agent.settle()
        agent.finish()
    assert query(store, "-e", "offcpu").processes() == {"shop"}
    assert_labelled(store, "shop", pod=POD, container=CONTAINER, cgroup=path)
