"""The page of `hearth serve` over three services of the replay, one of which regresses on ten hosts."""

import shutil
import urllib.parse

import pytest

from harness import BUILD, ROOT, clickhouse, hearth, run
from harness.agent_page import AgentPage
from harness.agents import Serve
from harness.lines import write_lines, write_tree
from harness.synthetic import HOSTILE_NAMES, cpu, write_recording

START = 1_700_000_000 // 3600 * 3600
MINUTES, REGRESSED_MINUTES = 8, 4
EXTENT = START * 1000, (START + 60 * MINUTES) * 1000
REGRESSED_HOSTS = {f"host=host-{number}" for number in range(7, 500, 50)}
CULPRIT = "com.example.Prices.reload"


@pytest.fixture(scope="module")
def server():
    run("make", "-s", "-C", ROOT, "build/bench/fleet_replay", timeout=900)
    with clickhouse.cluster(1) as [running]:
        for service, hosts in ((7, 20), (8, 6), (9, 4)):
            run(BUILD / "bench/fleet_replay", running.url, service, hosts, START, MINUTES,
                START + 60 * (MINUTES - REGRESSED_MINUTES), 50, timeout=300)
        yield running


@pytest.fixture(scope="module")
def serve(server):
    with Serve("--clickhouse", server.url) as running:
        yield running


@pytest.fixture
def visit(driver, serve):
    yield lambda fragment="": AgentPage(driver, f"{serve.url}/#{fragment}")
    assert driver.get_log("browser") == []


def fields(page):
    return urllib.parse.parse_qs(urllib.parse.urlsplit(page.driver.current_url).fragment)


def largest_changes(page):
    """The first two of the table: each a name, and seconds."""
    page.frames()
    return [(row[-1], float(row[0].split()[0])) for row in page.rows("#agent-viewer")[:2]]


def test_the_regression_is_found(visit, serve):
    page = visit("span=4m")
    assert [row[0] for row in page.rows("#agent-costs")] == ["service-7", "service-8", "service-9"]
    assert page.texts("#agent-costs .findings b") == ["service-7"]
    assert page.text("#agent-costs .findings span").startswith("10 of its 20 hosts have grown 2")
    for link, baseline in ((".findings a", "host: one of 10"), ("td.grew a + a", "every other host")):
        page.follow(f"#agent-costs {link}")
        assert set(fields(page)["where"]) == {"service=service-7", *REGRESSED_HOSTS}
        assert page.texts(".agent-side-labels")[1] == f"service=service-7, {baseline}"
        (name, seconds), (_, next_seconds) = largest_changes(page)
        assert name == CULPRIT and seconds > 10 * abs(next_seconds)
        [line] = [each for each in serve.text(page.download_path("folded")).splitlines() if CULPRIT in each]
        assert line.split()[-2] == "0" and int(line.split()[-1]) / 1e6 == pytest.approx(seconds, abs=1)
        for _ in ("the table", "the link"):
            page.back()
    assert len(page.rows("#agent-costs")) == 3


def test_two_versions_compare_and_the_address_shows_it_again(visit, driver, serve):
    page = visit("event=cpu&where=service=service-7")
    assert fields(page)["until"] == [str(EXTENT[1])]
    for value, button in (("2", "Filter"), ("1", "Compare with")):
        page.filter("version", value, button=button)
    sides = page.text("#agent-sides")
    # 40 minutes of a host against 120.
    assert "10 hosts, 240 s each" in sides and "20 hosts, 6 min each; scaled × 0.3333" in sides
    changes = largest_changes(page)
    assert changes[0][0] == CULPRIT and changes[0][1] > 10 * abs(changes[1][1])
    assert "service=service-7, version=2 against service=service-7, version=1" in serve.text(
        page.download_path("svg"))
    page = AgentPage(driver, driver.current_url)
    assert (page.text("#agent-sides"), largest_changes(page)) == (sides, changes)
    page.click("Stop comparing")
    assert not page.find("#agent-sides").is_displayed() and "against" not in fields(page)


def test_a_list_follows_the_range_and_keeps_its_order_in_the_address(visit, driver):
    page = visit()
    page.drag(EXTENT[0] + 255_000, EXTENT[1] - 15_000)
    assert fields(page)["range"] == [f"{EXTENT[0] + 240_000}-{EXTENT[1]}"]
    page.click("Hosts")
    assert {f"host={row[0]}" for row in page.rows("#agent-costs")[:10]} == REGRESSED_HOSTS
    page.click("host")
    page.find("#agent-costs input").send_keys("host-5")
    page = AgentPage(driver, driver.current_url)
    assert [row[0] for row in page.rows("#agent-costs")] == [f"host-{n}" for n in (57, 58, 59, 507, 557)]
    page.follow("#agent-costs td:last-child a")
    assert page.texts(".agent-side-labels") == ["host=host-57", "every other host"]
    assert "29 hosts" in page.text("#agent-sides")


def test_what_has_no_samples_says_why(visit):
    page = visit("event=cpu&where=service=servcie-7")
    assert "service-7, service-8, service-9" in page.text("#agent-notices") and page.texts("canvas") == []
    page = visit(f"event=cpu&by=service&range={EXTENT[0] - 120_000}-{EXTENT[0] - 60_000}")
    assert page.message() == "Nothing was recorded then."


def test_names_stay_text(server, driver, tmp_path):
    names = [HOSTILE_NAMES[1], "__proto__", "a*", "ab"]
    samples = [cpu(f"f{i}", 9 - i, service=name) for i, name in enumerate(names)]
    path = write_recording(tmp_path / "odd.pb.gz", samples)
    url = f"{server.url}/?database=odd_{driver.name}"
    hearth("report", path, "--push", f"clickhouse={url}")
    with Serve("--clickhouse", url) as odd:
        page = AgentPage(driver, odd.url)
        assert [row[0] for row in page.rows("#agent-costs")] == names and page.texts("img") == []
        page.follow("#agent-costs tr:nth-child(3) a")
        assert {"f2", "f3"} & page.frames() == {"f2"} and page.errors() == []


def test_a_split_by_thread_is_in_the_graph_as_in_its_download(server, driver, tmp_path):
    samples = [cpu("main;work", 5, process="app", thread=name) for name in ("left", "right")]
    url = f"{server.url}/?database=threads_{driver.name}"
    hearth("report", write_recording(tmp_path / "app.pb.gz", samples), "--push", f"clickhouse={url}")
    with Serve("--clickhouse", url) as threads:
        page = AgentPage(driver, f"{threads.url}/#event=cpu")
        page.press("h")
        page.loaded()
        assert page.share("left") == pytest.approx(0.5, abs=0.01)
        assert threads.text(page.download_path("folded")) == "app;left;main;work 5\napp;right;main;work 5\n"


def test_a_frame_has_its_lines_and_their_text(server, driver, tmp_path):
    url = f"{server.url}/?database=lines_{driver.name}"
    hearth("report", write_lines(tmp_path / "lines.pb.gz"), "--push", f"clickhouse={url}")
    with Serve("--clickhouse", url, "--source", write_tree(tmp_path / "tree")) as fleet:
        page = AgentPage(driver, f"{fleet.url}/#event=cpu")
        page.click("Table")
        page.find("td.name [title='mix']").click()
        assert [row for row in page.rows(".lines") if row[0]] == [
            ["2 3.33%", "?", "line not known"], ["50 83.33%", "6", "    x *= x;"],
            ["8 13.33%", "7", "    copy(&x);"], ["10 16.67%", "20", "    return mix(x - 1);"]]
        page.find("td.name [title='shop.Cart$Line.add']").click()
        assert page.texts(".lines h3 span") == ["src/main/java/shop/Cart.java"]


def test_a_copied_store_opens_on_its_end(driver, tmp_path):
    shutil.copy(ROOT / "tests/fixtures/store/version-1.db", tmp_path / "hearth.db")
    with Serve("--store", tmp_path) as copy:
        page = AgentPage(driver, copy.url)
        assert "spin_first" in page.frames() and page.errors() == []
