"""A real Trino on loopback, with the manual's catalog, and a client for its REST protocol."""

import json
import os
from contextlib import contextmanager, suppress
from datetime import date
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.platforms.servers import free_port, running, wait_for
from tests.support import ROOT, code_blocks

INSTALLED = ROOT / ".venv-trino"
SERVER = INSTALLED / "opt/trino-server"
_CLIENT = {"X-Trino-User": "test", "X-Trino-Catalog": "delta", "X-Trino-Schema": "recsys_eval"}


@contextmanager
def running_trino(folder):
    """Gives a function from a statement to its rows."""
    if not SERVER.exists():
        pytest.skip("Trino is not installed: scripts/setup trino")
    port = free_port()
    _configure(folder, port)
    options = ["-Xmx2g", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]
    java = [INSTALLED / "bin/java", *options, "-cp", f"{SERVER}/lib/*", "-Dconfig=etc/config.properties"]

    def is_ready():
        with suppress(AssertionError, OSError):
            return _query(port, "SELECT node_id FROM system.runtime.nodes WHERE state = 'active'")

    with running([*java, "io.trino.server.TrinoServer"], folder, os.environ, port):
        wait_for(is_ready)
        yield lambda statement: _query_once_announced(port, statement)


def _configure(folder, port):
    """Only the Delta plug-in is loaded."""
    (folder / "plugin").mkdir()
    (folder / "plugin/delta-lake").symlink_to(SERVER / "plugin/delta-lake")
    (folder / "etc/catalog").mkdir(parents=True)
    settings = {
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{port}",
    }
    (folder / "etc/config.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    [catalog] = code_blocks("docs/queries.md", "properties")
    metastore = f"hive.metastore=file\nhive.metastore.catalog.dir={(folder / 'metastore').as_uri()}\n"
    (folder / "etc/catalog/delta.properties").write_text(catalog + metastore)


def _query_once_announced(port, statement):
    """The node is active a few seconds before it has announced its catalog, and until then it cannot read a table."""

    def attempt():
        try:
            return [_query(port, statement)]
        except AssertionError as error:
            if "No nodes available" not in str(error):
                raise

    return wait_for(attempt)[0]


def _query(port, statement):
    """Trino answers page by page, each with the address of the next."""
    rows, address, body = [], f"http://127.0.0.1:{port}/v1/statement", statement.encode()
    while address:
        with build_opener(ProxyHandler({})).open(Request(address, body, _CLIENT), timeout=120) as response:
            page = json.load(response)
        assert "error" not in page, f"{page['error']['message']}\n{statement}"
        for row in page.get("data", []):
            cells = zip(row, page["columns"], strict=True)
            rows.append([date.fromisoformat(cell) if column["type"] == "date" else cell for cell, column in cells])
        address, body = page.get("nextUri"), None
    return rows
