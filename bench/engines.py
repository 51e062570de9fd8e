"""Starts a federation of each kind on loopback, and times scripts on it."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inputs import CACHE, SITES, Workload, site_folders

Command = Sequence[str | Path]


@dataclass
class Federation:
    """Running workers, the command that runs the workload on them, and the figures of each run so far."""

    command: Command
    folder: Path
    workers: list[subprocess.Popen[bytes]] = field(default_factory=list)
    walls: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    check: float = float("nan")

    def run(self) -> None:
        begun, printed = time.perf_counter(), ""
        with started(self.command, self.folder, subprocess.PIPE) as process:
            assert process.stdout is not None
            # SystemDS idles for a minute after a federated script, so the last line counts as the end.
            for line in process.stdout:
                printed += line.decode()
                if line.startswith(b"seconds "):
                    break
            self.walls.append(time.perf_counter() - begun)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.3)
        found = dict(re.findall(r"^(check|seconds) (\S+)$", printed, re.MULTILINE))
        if len(found) < 2:
            raise RuntimeError(printed[-500:])
        self.seconds.append(float(found["seconds"]))
        self.check = float(found["check"])

    def peak_megabytes(self) -> float:
        statuses = (Path(f"/proc/{worker.pid}/status").read_text() for worker in self.workers)
        return max(int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) for status in statuses) * 1024 / 1e6


@contextlib.contextmanager
def started(command: Command, folder: Path, output: int) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def federation(engine: str, workload: Workload, binary: Path) -> Iterator[Federation]:
    with contextlib.ExitStack() as stack:
        folder, ports = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_ports()
        sites = site_folders(10 if engine == "tenth" else 1)
        calls = workload.by_name() if engine == "secured" else workload.by_address(sites, ports)
        (folder / "workload.dml").write_text(workload.script(calls))
        client: Command
        workers: list[Command]
        if engine == "systemds":
            client = [*systemds(), "-f", "workload.dml", "-exec", "singlenode"]
            workers = [[*systemds(), "-w", str(port)] for port in ports]
        elif engine == "secured":
            client = [binary, "run", "workload.dml", "--federation", "federation.toml"]
            own = [data_sets(site, workload.inputs.values(), workload.release) for site in sites]
            workers = secure(binary, folder, own, ports, ports)
        else:
            client = [binary, "run", "workload.dml", "--insecure", "--compress", "off" if engine == "plain" else "auto"]
            release = "rows" if engine == "open" else workload.release
            workers = [
                [binary, "worker", "--insecure", "--listen", f"127.0.0.1:{port}", "--data", site, "--release", release]
                for site, port in zip(sites, ports)
            ]
        running = [stack.enter_context(started(worker, folder, subprocess.DEVNULL)) for worker in workers]
        for port in ports:
            wait_for(port)
        yield Federation(client, folder, running)


def secure(
    binary: Path, folder: Path, offers: list[str], ports: list[int], dialled: list[int], cohort: bool = False
) -> list[Command]:
    """Writes what a real federation has, certificates and audit logs included, and gives its workers' commands.

    Each site has one of the `offers` as the end of its settings, listens on a port, and is `dialled` at one.
    """

    def pki(*words: str) -> str:
        return subprocess.run([binary, "pki", *words], cwd=folder, check=True, capture_output=True, text=True).stdout

    def tls(member: str) -> str:
        return "[tls]\n" + "".join(f'{key} = "{member}/{key}.pem"\n' for key in ("authority", "certificate", "key"))

    sites, members = [f"site{number}" for number in range(len(ports))], tls("hub")
    pki("init")
    pki("issue", "coordinator", "hub")
    for site in sites:
        pki("issue", "site", site)
    shared = pki("cohort", *(f"{site}/certificate.pem" for site in sites)) if cohort else ""
    shared += 'allow = ["hub"]\nrequire_approval = false\n'
    for site, own, port, address in zip(sites, offers, ports, dialled):
        members += f'[sites.{site}]\naddress = "127.0.0.1:{address}"\n'
        settings = f'listen = "127.0.0.1:{port}"\naudit = "{site}/audit.jsonl"\n'
        (folder / f"{site}.toml").write_text(shared + settings + tls(site) + own)
    (folder / "federation.toml").write_text(members)
    return [[binary, "worker", "--config", f"{site}.toml"] for site in sites]


def data_sets(site: Path, names: Iterable[str], release: str = "aggregates") -> str:
    return "".join(f'[data_sets.{name}]\nfile = "{site}/{name}.csv"\nrelease = "{release}"\n' for name in names)


def systemds() -> Command:
    """Installs Apache's own package on first use."""
    home = CACHE / "systemds-3.4.0" / "systemds"
    if not home.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(home.parent)]
        subprocess.run([*pip, "systemds==3.4.0"], check=True)
    java = ["java", "--add-modules", "jdk.incubator.vector", "-Xmx4g"]
    logging = f"-Dlog4j.configuration=file:{home}/conf/log4j.properties"
    return [*java, logging, "-cp", f"{home}/SystemDS.jar:{home}/lib/*", "org.apache.sysds.api.DMLScript"]


def isolate() -> None:
    """SystemDS's workers listen on every interface and ask for no credentials, so they get a network of their own."""
    if len(socket.if_nameindex()) > 1:
        systemds()  # installs it while there is a network
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
        os.execvp("unshare", ["unshare", "--net", "--map-root-user", *inside])


def free_ports(count: int = SITES) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_for(port: int) -> None:
    for _ in range(1200):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.05)
    raise RuntimeError(f"no worker listens on port {port}")
