"""A systemd of a test's own, in a guest."""

import pathlib

from .environment import GUEST
from .processes import Process, run

BOOT = """
    mount --make-rshared /
    umount /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mount --mkdir -t tmpfs tmpfs /run/systemd
    mount --bind {home}/state /var/lib
    exec env -i container=test SYSTEMD_UNIT_PATH={home}/units SYSTEMD_GENERATOR_PATH= \\
        SYSTEMD_ENVIRONMENT_GENERATOR_PATH= /lib/systemd/systemd --unit=multi-user.target \\
        --log-target=console --log-level=err --show-status=error
"""


class Systemd(Process):
    """The first process of its own namespaces, with no units but those in `home`/units."""

    def __init__(self, home, cgroup):
        assert GUEST
        super().__init__("unshare", "--fork", "--pid", "--mount", "--cgroup", "--uts", "--mount-proc",
                         "sh", "-ec", BOOT.format(home=home), cgroup=cgroup)

    def control(self, *arguments):
        first = pathlib.Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().strip()
        return run("nsenter", "--target", first, "--all", "systemctl", *arguments).stdout
