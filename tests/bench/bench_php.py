"""How whole and how well named the stacks of a real PHP application are, with and without the JIT."""

import pathlib
import sys
import tempfile

from harness import Recorder, dokuwiki

SECONDS = 15

if __name__ == "__main__":
    for jit in sys.argv[1:] or ("off", "tracing", "function"):
        with tempfile.TemporaryDirectory(prefix="hearth-bench-") as directory:
            folder = pathlib.Path(directory)
            folder.chmod(0o755)
            with dokuwiki.DokuWiki(folder, None if jit == "off" else jit) as wiki:
                with Recorder("-F", 997, "--children", "-p", wiki.fpm.pid) as recording:
                    wiki.load(SECONDS)
        samples, whole, frames, named = dokuwiki.judge(recording)
        print(f"DokuWiki under php-fpm, JIT {jit}: {samples:,} samples, {whole:.2%} whole, "
              f"{named:.3%} of {frames:,} PHP frames named")
