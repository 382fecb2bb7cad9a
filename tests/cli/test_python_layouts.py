"""hearth's offsets in CPython's structures and its decoding of lines, against each version itself."""

import pytest

from harness import ROOT, pythons, run, workloads


@pytest.mark.parametrize("python", pythons.every())
def test_the_offsets_are_those_of_the_headers(python):
    headers = run(python.path, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout.strip()
    folders = [headers, f"{headers}/internal", f"{headers}/internal/mimalloc", ROOT, ROOT / "user"]
    check = workloads.build("python/layout_check.c", ROOT / "user/runtime/cpython/versions.c", "-O0", "-w",
                            *(f"-I{folder}" for folder in folders),
                            *run("pkg-config", "--cflags", "glib-2.0").stdout.split())
    assert run(check).stdout == f"3.{python.minor}: 0 differ\n"


@pytest.mark.parametrize("python", pythons.every())
def test_every_instruction_has_the_line_that_python_gives_it(python):
    check = workloads.build("python/line_check.c", ROOT / "user/runtime/cpython/lines.c", f"-I{ROOT}/user",
                            *run("pkg-config", "--cflags", "glib-2.0").stdout.split())
    tables = run(python.path, workloads.SOURCES / "python/line_tables.py").stdout
    checked, wrong = map(int, run(check, input=tables).stdout.split())
    assert checked > 10000 and wrong == 0
