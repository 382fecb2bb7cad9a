"""Root folders of a test's own, in which programs see nothing else of this machine."""

import fcntl
import shlex
import shutil

from .environment import CACHE
from .processes import run


def enter(root, *mounts):
    """The words before a command that is to run in `root`, with the host's /proc, /sys and /dev.

    Each of `mounts` is further arguments for mount, from within the root's folder. All end with the command.
    """
    mounts = [f"--rbind /{name} {name}" for name in ("proc", "sys", "dev")] + list(mounts)
    steps = [f"cd {shlex.quote(str(root))}", *(f"mount {each}" for each in mounts), 'exec chroot . "$@"']
    return ["unshare", "--mount", "sh", "-c", " && ".join(steps), "-"]


def inside(root, *argv, **options):
    return run(*enter(root), *argv, **options)


def make_bare(root):
    for name in ("proc", "sys", "dev", "tmp"):
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    return root


def _debian_server():
    """The one that this machine has its own release from."""
    return run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Release: bookworm",
               "Identifier: Packages").stdout.split()[0]


def make_debian(root, suite, *packages):
    """Copies a small installation of that release of Debian. The first use downloads it."""
    kept = CACHE / "roots" / "-".join([suite, *packages])
    kept.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{kept}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            partial = kept.with_name(f"{kept.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            # Given no server, it would add the suites of updates, which expire and are taken down.
            run("mmdebstrap", "--quiet", "--mode=unshare", "--variant=apt",
                f"--include={','.join(packages)}", suite, partial, _debian_server(), timeout=600)
            partial.rename(kept)
    run("cp", "-a", kept, root)
    return root


def make_debian_11(root):
    """With two name services that are no part of the C library."""
    return make_debian(root, "bullseye", "libnss-extrausers", "libnss-myhostname")
