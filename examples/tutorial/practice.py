"""Runs a federation to practise on, all on this machine: a coordinator, four hospitals, and the analyst Ada.

Each is a real process with its own certificate, and the hospitals sum securely. The steward of north approves each
study, and the other three trust Ada. Their patients are the made-up ones of examples/cohort. Ctrl-C ends it all.
"""

import argparse
import contextlib
import json
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

DATA = Path(__file__).resolve().parent.parent / "cohort" / "sites"
SITES = ["east", "north", "south", "west"]

TLS = """
[tls]
authority = "authority.pem"
certificate = "certificate.pem"
key = "key.pem"
"""

# A debug build rehearses far more slowly than an installed fedra.
STEWARD = "console = 0\nlimits.rehearsal_seconds = 600"

PATIENTS = """
[data_sets.patients]
file = {file}
person = "patient_id"
one_row_per_person = true
columns = ["sex", "born", "admitted", "treatment", "diabetes", "last_seen", "died"]
types = {{ sex = "category", treatment = "category", born = "date", admitted = "date", last_seen = "date" }}
categories = {{ sex = ["female", "male"], treatment = ["medical", "surgery"], diabetes = [0, 1], died = [0, 1] }}
descriptions = {{ last_seen = "the day of death, or of the last contact", died = "1 if the patient died on that day" }}
"""


def fedra(folder: Path, *arguments: str) -> str:
    return subprocess.run(["fedra", *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextlib.contextmanager
def daemon(folder: Path, role: str, config: str, is_ready: str) -> Iterator[re.Match[str]]:
    """Runs a coordinator or worker in its folder, and gives the line of its log which says that it is ready."""
    name, log = "coordinator.toml" if role == "coordinator" else "site.toml", folder / "log"
    (folder / name).write_text(config)
    with log.open("w") as errors:
        process = subprocess.Popen(["fedra", role, "--config", name], cwd=folder, stderr=errors)
    try:
        while not (found := re.search(is_ready, log.read_text())):
            if process.poll() is not None:
                sys.exit(f"{folder.name} did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield found
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def federation(folder: Path) -> Iterator[str]:
    """Runs it in a folder, which keeps the approvals for next time. Gives the link to the steward's page."""
    folder.mkdir(exist_ok=True)
    fedra(folder, "pki", "init", "--if-missing")
    for member in [("coordinator", "hub"), ("analyst", "ada"), *(("site", site) for site in SITES)]:
        fedra(folder, "pki", "issue", "--if-missing", *member)
    cohort = fedra(folder, "pki", "cohort", *(f"{site}/certificate.pem" for site in SITES))

    with contextlib.ExitStack() as running:
        config = 'listen = "127.0.0.1:0"\n' + "".join(f"[sites.{site}]\n" for site in SITES) + TLS
        address = running.enter_context(daemon(folder / "hub", "coordinator", config, r"listening on ([\d.:]+)\s"))[1]
        (folder / "ada" / "fedra.toml").write_text(f'coordinator = "{address}"\n{TLS}')
        for site in SITES:
            approval = STEWARD if site == "north" else 'trusted = ["ada"]'
            patients = PATIENTS.format(file=json.dumps(str(DATA / site / "patients.csv"), ensure_ascii=False))
            config = f'connect = "{address}"\nallow = ["hub"]\n{approval}\n{cohort}{TLS}{patients}'
            running.enter_context(daemon(folder / site, "worker", config, "joined "))
        yield fedra(folder / "north", "console").strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("practice"), help="by default ./practice")
    folder = parser.parse_args().folder
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), federation(folder) as link:
        print(
            f"Ada's settings are in {folder / 'ada' / 'fedra.toml'}\nThe page of north's steward is at {link}",
            flush=True,
        )
        signal.pause()


if __name__ == "__main__":
    main()
