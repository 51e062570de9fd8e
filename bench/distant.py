#!/usr/bin/env python3
"""Times whole runs on the example's four hospitals, through relays that add 50 ms to each round trip.

The sites have TLS and audit logs. docs/internals/performance.md gives the figures.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True

from engines import data_sets, free_ports, secure, started, wait_for

ONE_WAY_SECONDS = 0.025
EXAMPLE = Path(__file__).resolve().parents[1] / "examples/cohort"
DESCRIBE = 'describe(federated("labs", columns=list("value")))'


async def forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    later = asyncio.get_running_loop().call_later
    with contextlib.suppress(ConnectionError):
        while chunk := await source.read(1 << 16):
            later(ONE_WAY_SECONDS, sink.write, chunk)
    later(ONE_WAY_SECONDS, sink.close)


async def relay(target: int) -> asyncio.Server:
    async def join(near_in: asyncio.StreamReader, near_out: asyncio.StreamWriter) -> None:
        far_in, far_out = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(forward(near_in, far_out), forward(far_in, near_out))

    return await asyncio.start_server(join, "127.0.0.1", 0)


async def measure(binary: Path, script: str, cohort: bool, runs: int) -> str:
    sites = sorted((EXAMPLE / "sites").iterdir())
    with contextlib.ExitStack() as stack:
        folder, ports = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_ports(len(sites))
        relays = [stack.enter_context(contextlib.closing(await relay(port))) for port in ports]
        dialled = [server.sockets[0].getsockname()[1] for server in relays]
        own = [data_sets(site, ("patients", "labs")) for site in sites]
        for worker, port in zip(secure(binary, folder, own, ports, dialled, cohort), ports):
            stack.enter_context(started(worker, folder, subprocess.DEVNULL))
            wait_for(port)
        (folder / "script.dml").write_text(script)
        command = [str(binary), "run", "script.dml", "--federation", "federation.toml", "--stats-json", "stats.json"]
        seconds = []
        for _ in range(runs):
            begun = time.perf_counter()
            await asyncio.to_thread(subprocess.run, command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
            seconds.append(time.perf_counter() - begun)
        await asyncio.sleep(4 * ONE_WAY_SECONDS)  # until the relays have closed their connections
        stats = json.loads((folder / "stats.json").read_text())
    return f"{statistics.median(seconds):.2f} s, {stats['rounds']} round trips and {stats['opening_rounds']} to open"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=lambda path: Path(path).resolve(), default="target/release/fedra")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    study = (EXAMPLE / "study.dml").read_text()
    for name, script, cohort in ("describe", DESCRIBE, False), ("describe", DESCRIBE, True), ("the study", study, True):
        figures = asyncio.run(measure(args.bin, script, cohort, args.runs))
        print(f"{name}{' under secure sums' * cohort}: {figures}", flush=True)


if __name__ == "__main__":
    main()
