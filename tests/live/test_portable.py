"""The portable file, in a root that holds only /proc, /sys, /dev and /tmp, and in one of Debian 11."""

import functools
import http.server
import os
import re
import shutil
import socketserver
import ssl
import struct
import threading

import pytest
from harness import ROOT, hearth, parse_folded, portable, roots, run, workloads
from harness.agents import Agent, Worker
from harness.receivers import Receiver

pytestmark = pytest.mark.full
STACKS = "main;café 3\n"
BUNDLES = {
    "debian": "etc/ssl/certs/ca-certificates.crt",
    "rhel": "etc/pki/tls/certs/ca-bundle.crt",
    "fedora": "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "suse": "etc/ssl/ca-bundle.pem",
    "alpine": "etc/ssl/cert.pem",
}


class Host:
    """A root with the portable file and a static workload in /tmp. Nothing of the environment gets in."""

    def __init__(self, root):
        self.root = root
        shutil.copy(portable.program(), root / "tmp/hearth")
        shutil.copy(workloads.build("timing/calls.c", "-static"), root / "tmp/calls")
        self.write("tmp/in.folded", STACKS)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def prefix(self, *mounts, **variables):
        # The shell that mounts would add variables of its own.
        *words, script, name = roots.enter(self.root, *mounts)
        settings = " ".join(f"{name}='{value}'" for name, value in variables.items())
        return [*words, script.replace("chroot", f"env -i {settings} {shutil.which('chroot')}"), name]

    def hearth(self, *arguments, status=0, **variables):
        return run(*self.prefix(**variables), "/tmp/hearth", *arguments, status=status)

    def push(self, url, **options):
        return self.hearth("report", "/tmp/in.folded", "--push", f"otlp={url}", **options)

    def output_of(self, options, *command, **variables):
        """Records one of BusyBox's commands."""
        shutil.copy("/bin/busybox", self.root / "tmp")
        return self.hearth("record", "-o", "/tmp/out.folded", *options, "--", "/tmp/busybox", *command,
                           **variables).stdout


@pytest.fixture
def bare(disk_path):
    return Host(roots.make_bare(disk_path / "root"))


@pytest.fixture
def debian_11(disk_path):
    return Host(roots.make_debian_11(disk_path / "root"))


@pytest.fixture(params=[pytest.param("bare", marks=pytest.mark.guest("arm64")), "debian_11"])
def host(request):
    return request.getfixturevalue(request.param)


def make_certificate(folder, name):
    """It is its own authority."""
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes",
        "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1",
        "-out", paths[0], "-keyout", paths[1])
    return paths


def server_context(folder):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*make_certificate(folder, "right"))
    return context


def serve(cleanup, server):
    cleanup.enter_context(server)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    cleanup.callback(server.shutdown)
    return server


class NameServer(socketserver.BaseRequestHandler):
    """Knows one name, which is 127.0.0.1."""

    def handle(self):
        query, connection = self.request
        question = query[12:query.index(b"\0", 12) + 5]
        is_known = question.startswith(b"\x08profiles\x04test\0")
        answers = [struct.pack(">HHHIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 1)]
        answers *= is_known and question.endswith(b"\0\1\0\1")
        header = query[:2] + struct.pack(">5H", 0x8180 if is_known else 0x8183, 1, len(answers), 0, 0)
        connection.sendto(header + question + b"".join(answers), self.client_address)


@pytest.fixture
def resolv_conf(cleanup):
    """The text that names a NameServer. The file cannot name a port, so the address is the test's own."""
    address = "127.54.{}.{}".format(*divmod(os.getpid() % 65536, 256))
    serve(cleanup, socketserver.UDPServer((address, 53), NameServer))
    return f"nameserver {address}\n"


@pytest.mark.guest("arm64")
def test_it_is_one_small_file_that_loads_no_other():
    program = portable.program()
    assert program.stat().st_size < 25e6
    with open(program, "rb") as file:
        head = file.read(4096)
    kind, table, count = struct.unpack_from("<16xH14xQ16xH", head)
    segments = [struct.unpack_from("<II", head, table + 56 * index) for index in range(count)]
    position_independent, interpreter, writable_code = 3, 3, 3
    assert kind == position_independent
    assert not [each for each in segments if each[0] == interpreter or each[1] & 3 == writable_code]


def test_it_records_reports_and_times(host):
    host.hearth("record", "-F", 499, "-e", "cpu,offcpu", "-o", "/tmp/r.pb.gz", "--", "/tmp/calls")
    stacks = parse_folded(host.hearth("report", "/tmp/r.pb.gz", "-e", "cpu").stdout)
    assert stacks.whole().under("main", "outer", "inner").total() > 0
    host.hearth("diff", "/tmp/r.pb.gz", "/tmp/r.pb.gz", "-e", "cpu", "-o", "/tmp/diff.svg")
    assert "inner" in (host.root / "tmp/diff.svg").read_text()
    assert re.search(r" 20 .* outer", host.hearth("time", "-m", "outer", "--", "/tmp/calls").stdout)


def test_it_serves_with_tls_and_answers_queries(host):
    certificate, _ = make_certificate(host.root / "tmp", "agent")
    tls = "--tls-cert", "/tmp/agent.crt", "--tls-key", "/tmp/agent.key"
    with Worker() as worker, Agent("/tmp/store", "-p", worker.pid, "-e", "cpu", "-F", 499, *tls,
                                   prefix=host.prefix(), program="/tmp/hearth") as agent:
        agent.tls = ssl.create_default_context(cafile=certificate)
        worker.do("spin", 200)
        agent.settle()
        assert "<html" in agent.text("/")
        with open(f"/proc/{agent.pid}/maps") as maps:
            assert not re.findall(r"\S+\.so\b.*", "".join(line for line in maps if "r-xp" in line))
        agent.finish()
    stored = host.hearth("query", "--store", "/tmp/store", "--format", "folded").stdout
    assert parse_folded(stored).whole().under("main", "spin_first").total() > 0


def test_it_pushes_only_to_a_server_that_it_trusts(host):
    make_certificate(host.root / "tmp", "wrong")
    with Receiver(tls=server_context(host.root / "tmp")) as receiver:
        assert "cannot trust" in host.push(receiver.url, status=1).stderr
        assert "cannot trust" in host.push(receiver.url, status=1, SSL_CERT_FILE="/tmp/wrong.crt").stderr
        assert not receiver.requests
        host.push(receiver.url, SSL_CERT_FILE="/tmp/right.crt")
        assert len(receiver.requests) == 1


@pytest.mark.parametrize("bundle", BUNDLES.values(), ids=BUNDLES)
def test_it_finds_the_hosts_authorities(bare, bundle, tmp_path):
    with Receiver(tls=server_context(tmp_path)) as receiver:
        bare.write(bundle, make_certificate(tmp_path, "wrong")[0].read_text())
        assert "cannot trust" in bare.push(receiver.url, status=1).stderr and not receiver.requests
        bare.write(bundle, (tmp_path / "wrong.crt").read_text() + (tmp_path / "right.crt").read_text())
        bare.push(receiver.url)
        assert len(receiver.requests) == 1


def test_an_openssl_config_that_demands_a_module_is_not_read(bare):
    bare.write("usr/lib/ssl/openssl.cnf",
               "config_diagnostics = 1\nopenssl_conf = init\n[init]\nproviders = all\n"
               "alg_section = rules\n[all]\nfips = fips\n[fips]\nactivate = 1\n"
               "[rules]\ndefault_properties = fips=yes\n")
    with Receiver(tls=server_context(bare.root / "tmp")) as receiver:
        bare.push(receiver.url, SSL_CERT_FILE="/tmp/right.crt")
        assert len(receiver.requests) == 1


def test_names_of_hosts_resolve_from_the_file_and_dns(host, resolv_conf):
    host.write("etc/resolv.conf", resolv_conf)
    host.write("etc/hosts", "127.0.0.1 listed.test\n")
    host.write("etc/nsswitch.conf",
               "hosts: mdns4_minimal [NOTFOUND=return] resolve [!UNAVAIL=return] files dns\n")
    with Receiver() as receiver:
        for count, name in enumerate(["listed.test", "profiles.test", "localhost"], 1):
            host.push(receiver.url.replace("127.0.0.1", name))
            assert len(receiver.requests) == count


def test_names_of_users_resolve_from_the_files(host):
    host.write("etc/passwd", "root:x:0:0::/:\nada:x:1201:1202::/home/ada:\n")
    host.write("etc/group", "root:x:0:\nada:x:1202:\nstaff:x:1203:bob,ada\n")
    host.write("etc/nsswitch.conf", "passwd: compat sss\ngroup: compat sss\n")
    script = "/tmp/busybox id -u; /tmp/busybox grep Groups /proc/self/status; echo $HOME"
    assert host.output_of(["--user", "ada"], "sh", "-c", script).split() == [
        "1201", "Groups:", "1202", "1203", "/home/ada"]
    assert "no user 'bob'" in host.hearth("record", "--user", "bob", "--", "/tmp/calls", status=1).stderr


def test_names_that_only_the_hosts_modules_know(debian_11, resolv_conf):
    """As with SSSD or LDAP."""
    host = debian_11
    host.write("etc/resolv.conf", resolv_conf)
    host.write("etc/nsswitch.conf", "passwd: files extrausers\ngroup: files extrausers\nhosts: myhostname\n")
    host.write("var/lib/extrausers/passwd", "ada:x:1201:1202::/home/ada:/bin/sh\n")
    host.write("var/lib/extrausers/group", "ada:x:1202:\nresearch:x:1203:ada\n")
    script = "id -u; grep Groups /proc/self/status; echo $HOME"
    for options, variables in (["--user", "ada"], {}), ([], {"SUDO_UID": 1201, "SUDO_GID": 1202}):
        assert host.output_of(options, "sh", "-c", script, **variables).split() == [
            "1201", "Groups:", "1202", "1203", "/home/ada"]
    # libcurl would know this name by itself.
    with Worker() as worker, Agent("/tmp/store", "-p", worker.pid, "-e", "cpu", "--listen", "own.localhost:0",
                                   listen=False, prefix=host.prefix(), program="/tmp/hearth") as agent:
        assert re.search(r"listening on http://(127\.0\.0\.1|\[::1\]):", agent.stderr)


def test_a_command_inherits_only_what_hearth_was_given(bare):
    assert bare.output_of([], "env", ONLY="this") == "ONLY=this\n"
    # The last is the folder that ls reads.
    assert bare.output_of([], "ls", "/proc/self/fd").split() == ["0", "1", "2", "3"]


def test_it_needs_no_place_to_write_or_unpack(bare):
    for name in ("hearth", "calls"):
        (bare.root / "tmp" / name).rename(bare.root / name)
    mounts = ["-t tmpfs -o ro,noexec none tmp", "-t tmpfs -o ro,noexec none dev/shm"]
    result = run(*bare.prefix(*mounts), "/hearth", "record", "-F", 499, "-o", "/out.folded", "--", "/calls")
    assert parse_folded((bare.root / "out.folded").read_text()).under("outer", "inner"), result.stderr


@pytest.mark.parametrize("locale", ["C", "C.UTF-8", "de_DE.ISO-8859-1"])
def test_it_reads_utf16_in_any_locale(host, locale):
    (host.root / "tmp/wide.folded").write_bytes(STACKS.encode("utf-16"))
    assert host.hearth("report", "/tmp/wide.folded", LC_ALL=locale).stdout == STACKS


def test_the_other_commands_work(bare):
    assert re.search(r"^  ok +recording ", bare.hearth("doctor").stdout, re.MULTILINE)
    with Worker() as worker:
        worker.send("spin 30000")
        bare.hearth("bundle", "-p", worker.pid, "-d", "300ms", "-o", "/tmp/case.tar.gz")
    assert parse_folded(bare.hearth("report", "/tmp/case.tar.gz", "-e", "cpu").stdout).under("spin_first")
    script = shutil.copy(ROOT / "tests/fixtures/perf_script/shop.txt", bare.root / "tmp")
    assert bare.hearth("collapse", "/tmp/shop.txt").stdout == hearth("collapse", script).stdout != ""
    assert "CREATE TABLE" in bare.hearth("clickhouse", "schema").stdout


def test_top_draws_on_a_terminal_that_the_host_does_not_describe(bare, spawn, cleanup):
    ours, theirs = (cleanup.enter_context(open(end, "r+b", buffering=0)) for end in os.openpty())
    with Worker() as worker:
        worker.send("spin 60000")
        top = spawn(*bare.prefix(TERM="xterm-256color"), "/tmp/hearth", "top", "-p", worker.pid,
                    "-i", "200ms", stdin=theirs, stdout=theirs)
        theirs.close()
        screen = b""
        while b"spin_first" not in screen:
            screen += ours.read(4096)
        ours.write(b"q")
        assert b"\x1b[?1049h" in screen and top.popen.wait(60) == 0


def test_it_fetches_debug_files_over_tls(bare, tmp_path, cleanup):
    program = workloads.build("timing/calls.c", "-static", "-Wl,--build-id=0x0123456789abcdef")
    run("strip", "-o", bare.root / "tmp/stripped", program)
    (tmp_path / "buildid/0123456789abcdef").mkdir(parents=True)
    shutil.copy(program, tmp_path / "buildid/0123456789abcdef/debuginfo")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.socket = server_context(tmp_path).wrap_socket(server.socket, server_side=True)
    serve(cleanup, server)

    def frames(cache):
        bare.hearth("record", "-F", 499, "-o", "/tmp/out.folded", "--", "/tmp/stripped",
                    DEBUGINFOD_URLS=f"https://127.0.0.1:{server.server_port}", DEBUGINFOD_CACHE_PATH=cache)
        return parse_folded((bare.root / "tmp/out.folded").read_text()).frames()

    assert "inner" not in frames("/tmp/untrusted")
    bare.write(BUNDLES["suse"], (tmp_path / "right.crt").read_text())
    assert "inner" in frames("/tmp/trusted")


def test_the_notice_lists_what_is_built_in(bare):
    notice = bare.hearth("--notice").stdout
    assert notice == portable.program().with_suffix(".NOTICE").read_text()
    listed = dict(re.findall(r"^    (\S+) +\d\S* +(\S+)$", notice.split("========")[0], re.MULTILINE))
    assert all(f"======== {package}\n" in notice for package in listed)
    symbols = set(run("nm", "-j", "--defined-only", portable.program()).stdout.split())
    for source, symbol in {
        "glibc": "__libc_start_main", "glib2.0": "g_malloc", "openssl": "SSL_new", "gnutls28": "gnutls_init",
        "curl": "curl_easy_perform", "zydis": "ZydisDecoderInit", "elfutils": "debuginfod_begin",
        "gmp": "__gmpn_mul", "sqlite3": "sqlite3_step", "libiberty": "cplus_demangle_v3_callback",
        "libxml2": "xmlParseChunk", "krb5": "krb5_init_context", "lz4": "LZ4_decompress_safe",
    }.items():
        assert (source in listed.values()) == (symbol in symbols), source
    assert "asm" in listed.values() and "GNU LESSER GENERAL PUBLIC LICENSE" in notice


def test_a_library_from_no_package_stops_the_notice(tmp_path):
    root = next(portable.program().parent.glob(f"roots/{run('dpkg', '--print-architecture').stdout.strip()}"))
    (tmp_path / "map").write_text("   10   10   8   1   /opt/libstray.a(stray.o):(.text)\n")
    result = run(ROOT / "packaging/portable/notice", root, tmp_path / "map", status=1,
                 env={"ASM_JARS": "/usr/share/java/asm.jar"})
    assert "/opt/libstray.a would be built in" in result.stderr and not result.stdout
