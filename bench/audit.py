#!/usr/bin/env python3
"""What the audit log adds to a round trip on loopback. Usage: bench/audit.py FEDRA [ROUNDS]"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

REPEATS = 5

# Each branch waits for a sum that depends on the last, so each turn is one round trip.
SCRIPT = """
X = federated("x")
s = 0
start = time()
for (i in 1:$rounds) {
  if (sum(X + s) > 0) s = s + 1
}
print((time() - start) / $rounds / 1000)
"""


def microseconds_per_round(fedra: Path, folder: Path, rounds: int, flags: list[str]) -> float:
    serve = [str(fedra), "worker", "--insecure", "--listen", "127.0.0.1:0", "--data", "data", *flags]
    with subprocess.Popen(serve, cwd=folder, stderr=subprocess.PIPE, text=True) as worker:
        try:
            assert worker.stderr
            address = next(found[1] for line in worker.stderr if (found := re.search(r"listening on (\S+)", line)))
            (folder / "federation.toml").write_text(f'sites.a.address = "{address}"')
            run = [str(fedra), "run", "script.dml", "--federation", "federation.toml", "--insecure"]
            ran = subprocess.run([*run, "-nvargs", f"rounds={rounds}"], cwd=folder, capture_output=True, check=True)
            return float(ran.stdout)
        finally:
            worker.kill()


def main() -> None:
    fedra, rounds = Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 20_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data").mkdir()
        (folder / "data/x.csv").write_text("x\n" + "1\n" * 10)
        (folder / "script.dml").write_text(SCRIPT)
        settings = [[], ["--audit", "audit.jsonl"]]
        times = [[microseconds_per_round(fedra, folder, rounds, flags) for flags in settings] for _ in range(REPEATS)]
        entries = (folder / "audit.jsonl").read_text().count("\n") // REPEATS
    plain, audited = (min(column) for column in zip(*times, strict=True))
    print(f"{rounds} rounds, {entries} entries, best of {REPEATS}")
    print(f"{plain:.1f} µs a round without the log, {audited:.1f} with it: {audited / plain:.2f} times")


if __name__ == "__main__":
    main()
