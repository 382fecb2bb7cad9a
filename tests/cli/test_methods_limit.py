"""--limit on the table of methods."""

import json

from harness import ROOT, hearth


def methods(*arguments):
    return hearth("report", ROOT / "tests/fixtures/xtrace/shop.fmt", "--format", "methods", *arguments).stdout


def test_a_limit_keeps_the_first_methods_and_says_so():
    every = json.loads(methods("--json"))
    assert json.loads(methods("--json", "--limit", 1)) == every[:1] != every
    *lines, remark = methods("--limit", 1).splitlines()
    assert methods("--limit", 0).splitlines()[:len(lines)] == lines
    assert remark.startswith(f"the top 1 of {len(every)} methods")
