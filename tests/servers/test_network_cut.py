"""PostgreSQL behind a network that drops every packet.

It takes minutes, so it runs only with NETWORK_CUT=1, and needs root, iproute2 and nftables. The
server lives in a network namespace that the test makes. Its clients live in a second one, which
is linked to the first and to nothing else.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from glob import glob
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.servers import Server
from tests.helpers import MONITOR, program, wait_for, write_digits

pytestmark = pytest.mark.skipif(not os.environ.get("NETWORK_CUT"), reason="set NETWORK_CUT=1")

SERVER_ADDRESS, CLIENT_ADDRESS = "10.77.0.1", "10.77.0.2"
URL = f"postgresql://monitor@{SERVER_ADDRESS}/postgres"
DROP = """table inet cut {{
  chain in {{ type filter hook input priority 0; iifname "wire" tcp sport {0} drop; }}
  chain out {{ type filter hook output priority 0; oifname "wire" tcp dport {0} drop; }}
}}"""


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def site():
    """A server: the command prefix for its clients, a way to query it, and a way to cut it off."""
    server, client = names = [f"monitor-{os.getpid()}-{each}" for each in ("server", "client")]
    on_server, on_client = (["ip", "netns", "exec", name] for name in names)
    initdb = max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None) or program("initdb")

    def query(sql):
        psql = [Path(initdb).with_name("psql"), "-h", folder, "-U", "monitor", "-At", "postgres"]
        return subprocess.run([*psql, "-c", sql], capture_output=True, text=True).stdout.strip()

    @contextmanager
    def cut(client_ports="1-65535"):
        run(*on_server, "nft", "-f", "-", input=DROP.format(client_ports))
        yield
        run(*on_server, "nft", "delete table inet cut")

    with ExitStack() as stack:
        for name in names:
            run("ip", "netns", "add", name)
            stack.callback(run, "ip", "netns", "delete", name)
        run(*on_server, *f"ip link add wire type veth peer name wire netns {client}".split())
        for name, address in ((server, SERVER_ADDRESS), (client, CLIENT_ADDRESS)):
            run("ip", "-n", name, "address", "add", f"{address}/30", "dev", "wire")
            for link in ("wire", "lo"):
                run("ip", "-n", name, "link", "set", link, "up")
        shutil.chown(folder := stack.enter_context(tempfile.TemporaryDirectory()), "nobody")
        setup = [initdb, "-D", "data", "-U", "monitor", "-A", "trust", "-E", "UTF8", "--no-sync"]
        run(*setup, cwd=folder, user="nobody")
        with Path(folder, "data/pg_hba.conf").open("a") as rules:
            rules.write(f"host all all {CLIENT_ADDRESS}/32 trust\n")
        command = [*on_server, "setpriv", "--reuid", "nobody", Path(initdb).with_name("postgres")]
        command += ["-D", "data", "-k", folder, "-h", SERVER_ADDRESS]
        postgres = stack.enter_context(Server(command, 5432, folder, lambda: query("SELECT 1")))
        postgres.stop_signal = signal.SIGINT
        yield SimpleNamespace(on_client=on_client, query=query, cut=cut)


def test_a_daemon_outlives_a_cut_and_its_successor_is_not_refused(site, bundle, incoming, tmp_path):
    log, written = tmp_path / "daemon.log", 0
    flags = ("--bundle", bundle, "--watch", incoming, "--db", URL, "--window", "50")

    @contextmanager
    def daemon():
        command = [*site.on_client, *MONITOR, "run", "--listen", "127.0.0.1:0", *flags]
        with log.open("a") as file, subprocess.Popen(command, stderr=file) as process:
            try:
                yield process
            finally:
                process.kill()

    def write_a_window():
        nonlocal written
        write_digits(incoming, 50, start=written)
        written += 50

    def wait_until_stored(process):
        def stored():
            assert process.poll() is None, log.read_text()
            return site.query("SELECT scored FROM streams") == str(written)

        wait_for(stored)

    def claimants_port():
        locks = "pg_locks JOIN pg_stat_activity USING (pid)"
        return site.query(f"SELECT client_port FROM {locks} WHERE locktype = 'advisory'")

    def print_wait(what, wait, *arguments):
        began = time.monotonic()
        wait(*arguments)
        print(f"{what} after {time.monotonic() - began:.0f} s", file=sys.stderr)

    with daemon() as first:
        write_a_window()
        wait_until_stored(first)
        with site.cut():
            write_a_window()
            print_wait("The server freed the claim", wait_for, lambda: not claimants_port())
            wait_for(lambda: "database postgresql://" in log.read_text())
        print_wait("The daemon had caught up", wait_until_stored, first)

        # The server never hears that this daemon has died.
        with site.cut(claimants_port()):
            first.kill()
            first.wait()
            assert claimants_port()
            with daemon() as second:
                write_a_window()
                print_wait("Its successor had caught up", wait_until_stored, second)
    assert "another monitor process" not in log.read_text()
