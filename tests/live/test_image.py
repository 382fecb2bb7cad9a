"""The container image under Podman. It records the whole machine, so this is for a guest."""

import os
import shutil
import signal
import time

import pytest
from harness import Stacks, hearth, java, jdks, kubernetes, portable, run, wait_until
from harness.agents import query

INTERVAL_S = 2
SETTINGS = """
[containers]
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
image_copy_tmp_dir = "/tmp"
"""


@pytest.mark.guest_only("6.1")
def test_the_images_agent_profiles_a_jvm_in_another_container(disk_path, spawn, cleanup):
    archive = portable.made("image", "hearth-image.tar")
    # The guest's root is read-only, and Podman writes here whatever it is told.
    run("mount", "-t", "tmpfs", "none", "/var/lib")
    cleanup.callback(run, "umount", "--lazy", "/var/lib")
    (disk_path / "containers.conf").write_text(SETTINGS)
    podman = ["env", f"CONTAINERS_CONF={disk_path}/containers.conf", "podman", "--storage-driver=vfs"]
    run(*podman, "load", "--input", archive)
    daemon_set = kubernetes.shipped("DaemonSet")
    image = "localhost/" + daemon_set["spec"]["template"]["spec"]["containers"][0]["image"].split("/")[-1]

    # The JVM's files lie where neither the host nor hearth's image has any.
    root, jdk = disk_path / "root", jdks.system()
    shutil.copytree(jdks.classes("java/Shares"), root / "app")
    for name in ("lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    mounts = [f"--volume={source}:{place}:ro" for source, place in
              [("/usr/lib", "/usr/lib"), ("/usr/lib64", "/usr/lib64"), (jdk.home, "/opt/jdk"),
               (f"/etc/java-{jdk.version}-openjdk",) * 2]]
    container = [*podman, "run", "--network=none"]
    spawn(*container, f"--cidfile={disk_path}/id", f"--pidfile={disk_path}/pid", *mounts, "--rootfs", root,
          "/opt/jdk/bin/java", "-Xint", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", "/app", "Shares",
          0).wait_for("warm", timeout=120)
    identity, jvm = (disk_path / "id").read_text(), int((disk_path / "pid").read_text())
    cleanup.callback(os.kill, jvm, signal.SIGKILL)
    # An emulated machine has no CPU to spare, so it runs only while it is wanted.
    os.kill(jvm, signal.SIGSTOP)

    # With the DaemonSet's privileges.
    store = disk_path / "store"
    store.mkdir(0o700)
    agent = spawn(*container, "--privileged", "--pid=host", "--read-only", "--read-only-tmpfs=false",
                  f"--volume={store}:/var/lib/hearth", f"--pidfile={disk_path}/agent", image,
                  "agent", "-e", "cpu", "-F", 49, "--interval", f"{INTERVAL_S}s", "--max-cpu", 100)
    agent.wait_for("hearth: recording ", timeout=120)

    def work(seconds):
        os.kill(jvm, signal.SIGCONT)
        java.wait_for_cpu(jvm, seconds)
        os.kill(jvm, signal.SIGSTOP)

    def is_taken_in():
        """Here the agent needs many seconds to read the JVM's library."""
        work(0.5)
        return "Shares.round" in hearth("query", "--store", store, "--format", "folded", status=None).stdout

    wait_until(is_taken_in, "Java's stacks", timeout=60)
    time.sleep(2 * INTERVAL_S)
    since = int(time.time())
    work(6)
    os.kill(int((disk_path / "agent").read_text()), signal.SIGTERM)
    assert agent.wait() == 0, agent.stderr

    stacks = query(store, "--from", since, "--where", f"container={identity}")
    walked = Stacks(stacks - stacks.under("[lost]"))
    chain = "call_stub", "Shares.main", "Shares.descend", "Shares.round"
    working = walked.whole().under("JavaMain").calling(*chain)
    assert stacks.processes() == {"java"} and working.total() > 50, stacks
    assert walked.whole().total() >= 0.95 * walked.total(), walked - walked.whole()
    assert java.quality(working).unnamed == 0
