"""Debian's DokuWiki under php-fpm behind nginx, on loopback. Its workers are another user's."""

import contextlib
import re
import shutil
import urllib.request

from . import phps
from .processes import Process, free_port, run, wait_for_port

DATA_FOLDERS = "attic cache index locks log media media_attic media_meta meta tmp".split()


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read()


class DokuWiki(contextlib.ExitStack):
    """`folder` must be open to all users."""

    def __init__(self, folder, jit=None):
        super().__init__()
        self.folder, self.jit, self.port = folder, jit, free_port()
        self.requests = 0
        # With purge, each request parses and renders the page anew.
        self.url = f"http://127.0.0.1:{self.port}/doku.php?id=wiki:syntax&purge=1"

    def _configure(self):
        folder = self.folder
        for name in DATA_FOLDERS:
            (folder / name).mkdir()
        # Without its example of a feed, which it would fetch.
        page = (shutil.copytree("/var/lib/dokuwiki/data/pages", folder / "pages") / "wiki/syntax.txt")
        page.write_text(re.sub(r"\{\{rss>.*?\}\}", "", page.read_text()))
        (folder / "local.php").write_text(f"""<?php $conf['savedir'] = '{folder}'; $conf['useacl'] = 0;
            $conf['updatecheck'] = 0; $conf['dnslookups'] = 0;""")
        (folder / "prepend.php").write_text(f"<?php define('DOKU_CONF', '{folder}/');")
        (folder / "fpm.conf").write_text("\n".join([
            "[global]", f"error_log = {folder}/fpm.log", "[wiki]", "user = nobody", "group = nogroup",
            f"listen = {folder}/socket", "listen.mode = 0666", "pm = static", "pm.max_children = 2",
            # So that workers come and go.
            "pm.max_requests = 100", f"php_value[auto_prepend_file] = {folder}/prepend.php",
            f"php_value[session.save_path] = {folder}/tmp",
            "php_admin_value[disable_functions] = fsockopen"]))
        (folder / "nginx.conf").write_text(f"""daemon off; pid pid; error_log stderr; events {{}}
            http {{ access_log off; fastcgi_temp_path tmp; server {{
                listen 127.0.0.1:{self.port}; root /usr/share/dokuwiki;
                location / {{ include /etc/nginx/fastcgi.conf; fastcgi_pass unix:{folder}/socket; }} }} }}""")
        run("chown", "-R", "nobody", folder)

    def __enter__(self):
        self._configure()
        with contextlib.ExitStack() as started:
            self.fpm = started.enter_context(Process(
                "/usr/sbin/php-fpm8.2", "--nodaemonize", "--force-stderr", "--fpm-config",
                self.folder / "fpm.conf", *(phps.jit_settings(self.jit) if self.jit else ())))
            nginx = started.enter_context(
                Process("/usr/sbin/nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"))
            self.fpm.wait_for("ready to handle connections")
            wait_for_port(self.port, nginx)
            assert b"Formatting Syntax" in fetch(self.url)
            self.push(started.pop_all())
        return self

    def load(self, seconds):
        report = run("wrk", "-t1", "-c2", f"-d{seconds}s", "--timeout", "60s", self.url).stdout
        assert "Requests/sec" in report and "Non-2xx" not in report, report
        self.requests += int(re.search(r"(\d+) requests in", report)[1])


def judge(recording):
    """For a recording of `cpu`: its samples, the share that is whole, PHP's frames and the share named."""
    stacks, own = recording.stacks().without("[lost]"), phps.own_stacks(recording)
    whole = stacks.whole().without(re.compile(r" frames missing\]$")).total()
    frames = sum(value * len(stack) for stack, value in own.items())
    unnamed = sum(value * stack.count("[unknown]") for stack, value in own.items())
    return stacks.total(), whole / stacks.total(), frames, 1 - unnamed / frames
