"""packaging/examples, as far as they can be checked without their tools.

test_fleet.py and test_kubernetes.py run the DaemonSet's agent, and test_clickhouse.py the dashboard's SQL.
"""

import json
import re

import yaml

from harness import HEARTH, ROOT, run
from harness.kubernetes import shipped

EXAMPLES = ROOT / "packaging/examples"


def test_the_containerfile_finds_the_libraries_that_hearth_needs(tmp_path):
    text = (EXAMPLES / "Containerfile").read_text().replace("\\\n", "")
    commands = re.findall(r"^RUN (.*)", text, re.MULTILINE)
    for command in commands:
        run("sh", "-n", "-c", command)
    assert (ROOT / commands[0].split()[0]).is_file()
    (tmp_path / "hearth").symlink_to(HEARTH)
    assert not run("sh", "-c", commands[1].replace("/out", str(tmp_path))).stderr
    assert {"libc6", "libcurl4", "libsqlite3-0"} <= set((tmp_path / "packages").read_text().split())


def test_the_daemonset_is_consistent():
    spec = shipped("DaemonSet")["spec"]
    pod = spec["template"]["spec"]
    (container,) = pod["containers"]
    assert spec["selector"]["matchLabels"] == spec["template"]["metadata"]["labels"] and pod["hostPID"]
    assert {each["name"] for each in container["volumeMounts"]} == {each["name"] for each in pod["volumes"]}
    settings = " ".join(container["args"] + [f"={each.get('value')}" for each in container["env"]])
    mounts = tuple(each["mountPath"] for each in container["volumeMounts"])
    assert [path.startswith(mounts) for path in re.findall(r"=(/\S+)", settings)] == [True] * 3
    assert set(re.findall(r"\$\((\w+)\)", settings)) <= {each["name"] for each in container["env"]}
    assert f":{container['ports'][0]['containerPort']} " in settings


def test_the_scrapers_turn_off_the_profiles_that_only_go_has():
    unwanted = {"memory", "block", "goroutine", "mutex"}
    (job,) = yaml.safe_load((EXAMPLES / "parca.yaml").read_text())["scrape_configs"]
    profiles = job["profiling_config"]["pprof_config"]
    assert {name for name, each in profiles.items() if not each["enabled"]} == unwanted
    alloy = (EXAMPLES / "config.alloy").read_text()
    assert set(re.findall(r"profile\.(\w+) \{\s+enabled = false", alloy)) == unwanted
    assert alloy.count("{") == alloy.count("}")


def test_prometheus_parses_the_dashboards_queries(tmp_path):
    panels = json.loads((EXAMPLES / "grafana-dashboard.json").read_text())["panels"]
    rules = [{"record": f"panel{panel['id']}{target['refId']}", "expr": target["expr"]}
             for panel in panels for target in panel["targets"] if "expr" in target]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert "5 rules found" in run("promtool", "check", "rules", tmp_path / "rules.yaml").stdout
