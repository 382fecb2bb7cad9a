"""Debian's Tomcat 10 in a folder of its own, on a loopback port, and wrk to load it."""

import collections
import pathlib
import re
import shutil
import tempfile
import urllib.request

from . import workloads
from .environment import patience
from .processes import Process, free_port, run, wait_for_port

HOME = pathlib.Path("/usr/share/tomcat10")
SERVER_XML = """<Server port="-1"><Service name="Catalina">
  <Connector address="127.0.0.1" port="{port}" maxKeepAliveRequests="-1"/>
  <Engine name="Catalina" defaultHost="localhost">
    <Host name="localhost" appBase="webapps" autoDeploy="false"/>
  </Engine>
</Service></Server>
"""
WEB_XML = """<web-app metadata-complete="true" version="6.0" xmlns="https://jakarta.ee/xml/ns/jakartaee">
  <absolute-ordering/>
  <servlet><servlet-name>orders</servlet-name><servlet-class>{servlet}</servlet-class></servlet>
  <servlet-mapping><servlet-name>orders</servlet-name><url-pattern>/orders</url-pattern></servlet-mapping>
</web-app>
"""
CONTEXT_XML = '<Context containerSciFilter=".*"><JarScanner scanClassPath="false"/></Context>\n'
MICROSECONDS = {"us": 1, "ms": 1e3, "s": 1e6}

Load = collections.namedtuple("Load", "requests per_second p99_us")


class Tomcat:
    """Serves one of workloads/tomcat at `url` for the length of a `with` block. `pid` is the JVM's.

    To launch it some other way, as under `hearth record --`, pass start=False, run `command`, and call
    wait_until_serving(). Other options are those of Process.
    """

    def __init__(self, *jvm_flags, java="java", start=True, servlet="OrdersServlet", **options):
        self._directory = tempfile.TemporaryDirectory(prefix="hearth-tomcat-")
        self._start, self._options = start, options
        self.base = pathlib.Path(self._directory.name)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/orders"
        self.process = self.pid = None
        self.command = [
            java, "-Xmx256m", *jvm_flags, f"-Dcatalina.home={HOME}", f"-Dcatalina.base={self.base}",
            f"-Djava.io.tmpdir={self.base}", "-cp", f"{HOME}/bin/bootstrap.jar:{HOME}/bin/tomcat-juli.jar",
            "org.apache.catalina.startup.Bootstrap", "start",
        ]
        self._lay_out(servlet)

    def _lay_out(self, servlet):
        application, conf = self.base / "webapps/ROOT/WEB-INF", self.base / "conf"
        classes = workloads.build(f"tomcat/{servlet}.java", "-cp", HOME / "lib/servlet-api.jar")
        shutil.copytree(classes, application / "classes")
        (application / "web.xml").write_text(WEB_XML.format(servlet=servlet))
        conf.mkdir()
        (conf / "catalina.properties").write_text(f'common.loader="{HOME}/lib/*.jar"\n')
        (conf / "server.xml").write_text(SERVER_XML.format(port=self.port))
        (conf / "context.xml").write_text(CONTEXT_XML)

    def __enter__(self):
        if self._start:
            self.process = Process(*self.command, cwd=self.base, **self._options)
            self.pid = self.process.pid
            try:
                self.wait_until_serving()
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            pathlib.Path(f"/tmp/perf-{self.pid}.map").unlink(missing_ok=True)
        self._directory.cleanup()

    def wait_until_serving(self):
        wait_for_port(self.port, self.process, timeout=120)
        assert b"order" in self.get()

    def get(self, query=""):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url + query, timeout=patience(120)) as response:
            return response.read()

    def load_command(self, seconds, connections=8, pause_ms=0):
        """wrk's command line. With `pause_ms`, each connection waits that long between requests."""
        command = ["wrk", "--latency", "-t1", f"-c{connections}", f"-d{seconds}s", self.url]
        if pause_ms:
            script = self.base / f"pause-{pause_ms}.lua"
            script.write_text(f"function delay() return {pause_ms} end\n")
            command += ["-s", script]
        return command

    def load(self, seconds, connections=8, pause_ms=0):
        """Runs wrk to its end and returns what it measured."""
        output = run(*self.load_command(seconds, connections, pause_ms), timeout=seconds + 60).stdout
        assert "Non-2xx" not in output, output
        p99, unit = re.search(r"^\s+99%\s+([\d.]+)(\w+)", output, re.MULTILINE).groups()
        return Load(requests=int(re.search(r"(\d+) requests in", output)[1]),
                    per_second=float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1]),
                    p99_us=float(p99) * MICROSECONDS[unit])
