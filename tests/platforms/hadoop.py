"""A real HDFS and a real YARN of one node, on loopback, from Hadoop's JARs on Maven Central."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from xml.etree import ElementTree

import psutil

from scripts import maven
from tests.platforms.servers import BIN, QUICK_JVM, free_port, running, wait_for

SPARK_JARS = BIN.parent / "jars"
HADOOP_VERSION = re.search(r"-([\d.]+)[.]jar", next(SPARK_JARS.glob("hadoop-client-api-*.jar")).name)[1]
JAVA = Path(shutil.which("java")).resolve()

# The servers, and what the resource manager signs its certificates with. PySpark has the rest.
_ARTIFACTS = [
    f"org.apache.hadoop:hadoop-client-minicluster:{HADOOP_VERSION}",
    *(f"org.bouncycastle:{name}-jdk18on:1.78.1" for name in ("bcprov", "bcpkix", "bcutil")),
]
_FROM_SPARK = ("hadoop-client-*", "log4j-*", "slf4j-api-*", "jcl-over-slf4j-*", "snappy-java-*")
_MAIN_CLASSES = {
    "NameNode": "org.apache.hadoop.hdfs.server.namenode.NameNode",
    "DataNode": "org.apache.hadoop.hdfs.server.datanode.DataNode",
    "ResourceManager": "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    "NodeManager": "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
}
# Each is on every interface unless it is set.
_ADDRESSES = (
    "dfs.namenode.rpc-address",
    "dfs.namenode.http-address",
    "dfs.datanode.address",
    "dfs.datanode.ipc.address",
    "dfs.datanode.http.address",
    "yarn.resourcemanager.address",
    "yarn.resourcemanager.scheduler.address",
    "yarn.resourcemanager.resource-tracker.address",
    "yarn.resourcemanager.admin.address",
    "yarn.resourcemanager.webapp.address",
    "yarn.nodemanager.address",
    "yarn.nodemanager.localizer.address",
    "yarn.nodemanager.webapp.address",
)
_LOGGING = """rootLogger.level = info
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
"""


@dataclass(frozen=True)
class Hadoop:
    """`url` is the root of HDFS, `conf` the HADOOP_CONF_DIR, and `web` the resource manager's address."""

    url: str
    conf: Path
    web: str
    folder: Path
    node_manager: subprocess.Popen

    def ask(self, what):
        with build_opener(ProxyHandler({})).open(f"http://{self.web}/ws/v1/cluster/{what}", timeout=60) as answer:
            return json.load(answer)

    def applications(self):
        """The oldest first."""
        return sorted(self.ask("apps")["apps"].get("app", []), key=lambda application: application["id"])

    def driver_output(self, application):
        """What the Python of a driver in cluster mode has printed so far."""
        logs = (self.folder / "logs" / application["id"]).glob("*_000001/stdout")
        return "".join(log.read_text() for log in logs)

    def kill_driver(self):
        """The JVM of the one application that is running in cluster mode, and its Python."""
        containers = psutil.Process(self.node_manager.pid).children(recursive=True)
        [master] = [one for one in containers if one.name() == "java" and "ApplicationMaster" in str(one.cmdline())]
        for process in (*master.children(), master):
            process.kill()


def _write_site_files(folder, address):
    common = {"fs.defaultFS": f"hdfs://{address['dfs.namenode.rpc-address']}", "hadoop.tmp.dir": folder / "data"}
    hdfs = {"dfs.replication": 1, "dfs.datanode.hostname": "127.0.0.1"}
    yarn = {
        "yarn.resourcemanager.hostname": "127.0.0.1",
        "yarn.nodemanager.hostname": "127.0.0.1",
        "yarn.resourcemanager.scheduler.class": (
            "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler"
        ),
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
        "yarn.nodemanager.log-dirs": folder / "logs",
        "yarn.nodemanager.pmem-check-enabled": "false",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.container-monitor.enabled": "false",
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
    }
    for name, prefix, settings in (("core", "fs.", common), ("hdfs", "dfs.", hdfs), ("yarn", "yarn.", yarn)):
        site = ElementTree.Element("configuration")
        for key, value in (settings | {key: at for key, at in address.items() if key.startswith(prefix)}).items():
            entry = ElementTree.SubElement(site, "property")
            ElementTree.SubElement(entry, "name").text = key
            ElementTree.SubElement(entry, "value").text = str(value)
        ElementTree.ElementTree(site).write(folder / "conf" / f"{name}-site.xml")


@contextmanager
def hdfs_and_yarn(folder, env):
    conf = folder / "conf"
    conf.mkdir()
    address = {key: f"127.0.0.1:{free_port()}" for key in _ADDRESSES}
    _write_site_files(folder, address)
    (folder / "log4j2.properties").write_text(_LOGGING)
    jars = [maven.fetch(artifact) for artifact in _ARTIFACTS]
    jars += [jar for pattern in _FROM_SPARK for jar in SPARK_JARS.glob(pattern)]
    java = [JAVA, "-Xmx384m", *QUICK_JVM.split(), "--add-opens=java.base/java.lang=ALL-UNNAMED"]
    java += [f"-Dlog4j2.configurationFile={folder}/log4j2.properties", "-cp", ":".join(map(str, [conf, *jars]))]
    subprocess.run([*java, _MAIN_CLASSES["NameNode"], "-format"], env=env, check=True, capture_output=True)

    with ExitStack() as stack:

        def start(name, key):
            port = int(address[key].split(":")[1])
            return stack.enter_context(running([*java, _MAIN_CLASSES[name]], folder, env, port))

        servers = [
            start("NameNode", "dfs.namenode.rpc-address"),
            start("DataNode", "dfs.datanode.ipc.address"),
            start("ResourceManager", "yarn.resourcemanager.address"),
            start("NodeManager", "yarn.nodemanager.address"),
        ]
        url, web = f"hdfs://{address['dfs.namenode.rpc-address']}", address["yarn.resourcemanager.webapp.address"]
        hadoop = Hadoop(url, conf, web, folder, servers[-1])
        wait_for(lambda: hadoop.ask("metrics")["clusterMetrics"]["activeNodes"])
        yield hadoop
