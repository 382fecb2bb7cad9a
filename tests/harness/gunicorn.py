"""A small Django site under gunicorn, on loopback."""

from . import workloads
from .processes import Process, free_port, run, wait_for_port


class Gunicorn(Process):
    def __init__(self):
        self.port = free_port()
        super().__init__("/usr/bin/python3", "-B", "-m", "gunicorn", "--bind", f"127.0.0.1:{self.port}",
                         "--workers", 2, "--chdir", workloads.SOURCES / "python", "shop:application")

    def __enter__(self):
        try:
            wait_for_port(self.port, self)
            self.wait_for("shop is loaded")
        except BaseException:
            self.kill()
            raise
        return self

    def load(self, seconds):
        report = run("wrk", "-t1", "-c4", f"-d{seconds}s", f"http://127.0.0.1:{self.port}/orders/7").stdout
        assert "Requests/sec" in report and "Non-2xx" not in report, report
