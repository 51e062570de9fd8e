#!/usr/bin/env python3
"""The coordinator's processor time for a round, by the number of sites. Usage: bench/sites.py FEDRA [SITES [ROUNDS]]"""

import contextlib
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

REPEATS = 3

# Each round sends every site an operand, leaves a value there, frees another, and merges two partial results.
SCRIPT = """
X = federated("x")
b = matrix(0.5, rows=ncol(X), cols=1)
for (i in 1:$rounds) {
  e = X %*% b - 1
  gradient = t(X) %*% e
  if (sum(e ^ 2) >= 0) b = b - gradient / (1000 * nrow(X))
}
print(sum(e))
"""


@contextlib.contextmanager
def worker(fedra: Path, folder: Path) -> Iterator[str]:
    """Gives its address."""
    serve = [str(fedra), "worker", "--insecure", "--listen", "127.0.0.1:0", "--data", "data"]
    with subprocess.Popen(serve, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            yield next(found[1] for line in process.stderr if (found := re.search(r"listening on (\S+)", line)))
        finally:
            process.kill()


def processor_seconds(fedra: Path, folder: Path, rounds: int) -> float:
    """Only children that have ended are counted, so the workers are not."""
    run = [str(fedra), "run", "script.dml", "--federation", "federation.toml", "--insecure"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*run, "-nvargs", f"rounds={rounds}"], cwd=folder, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    fedra = Path(sys.argv[1]).resolve()
    most, rounds = int(sys.argv[2]) if sys.argv[2:] else 100, int(sys.argv[3]) if sys.argv[3:] else 1000
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        (folder / "data").mkdir()
        (folder / "data/x.csv").write_text("".join(f"{row % 3 + 1},{row % 5 + 1},1\n" for row in range(20)))
        (folder / "script.dml").write_text(SCRIPT)
        addresses = [stack.enter_context(worker(fedra, folder)) for _ in range(most)]
        print(f"{rounds} rounds, without the cost of starting, best of {REPEATS}")
        print("sites   µs a round   µs a round and site   against the fewest")
        first = None
        for sites in sorted({max(1, most * percent // 100) for percent in (5, 10, 25, 50, 100)}):
            members = (f'sites.s{number}.address = "{address}"\n' for number, address in enumerate(addresses[:sites]))
            (folder / "federation.toml").write_text("".join(members))
            short, long = (min(processor_seconds(fedra, folder, n) for _ in range(REPEATS)) for n in (1, rounds + 1))
            each = (long - short) / rounds * 1e6
            first = first or each / sites
            print(f"{sites:5}   {each:10.0f}   {each / sites:19.1f}   {each / sites / first:18.2f}")


if __name__ == "__main__":
    main()
