"""hearth's offsets in PHP's structures, against each version's headers."""

import pytest

from harness import ROOT, phps, run, workloads


@pytest.mark.parametrize("php", phps.every())
def test_the_offsets_are_those_of_the_headers(php):
    config = php.path.with_name(php.path.name.replace("php", "php-config"))
    check = workloads.build("php/layout_check.c", ROOT / "user/runtime/php/versions.c", "-O0", "-w",
                            *run(config, "--includes").stdout.split(), f"-I{ROOT}", f"-I{ROOT}/user")
    assert run(check).stdout == f"8.{php.minor}: 0 differ\n"
