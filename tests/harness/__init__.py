"""What the pytest tests and the benchmarks share. docs/development.md shows it in use."""

from . import workloads
from .cgroups import Cgroup
from .environment import ARCH, BUILD, CACHE, GUEST, HEARTH, ROOT, patience, tolerance
from .folded import Stacks, parse_folded
from .near import assert_near
from .processes import Process, free_port, run, wait_for_port, wait_until
from .recording import Recorder, Recording, hearth, record
from .tomcat import Tomcat

__all__ = [
    "ARCH", "BUILD", "CACHE", "GUEST", "HEARTH", "ROOT", "Cgroup", "Process", "Recorder", "Recording",
    "Stacks", "Tomcat", "assert_near", "free_port", "hearth", "parse_folded", "patience", "record", "run",
    "tolerance", "wait_for_port", "wait_until", "workloads",
]
