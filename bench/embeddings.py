#!/usr/bin/env python3
"""Runs the word-embedding pipeline on two workers, and reports each step's time and the peak memory. Linux only."""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

SITES = ("a", "b")

# Reading the clock forces all that is live, so the selection matrix, which is never built, has no name.
SCRIPT = """
Vectors = rand(rows=$words, cols=$dimensions, min=0.5, max=1, seed=1)
Vocabulary = read("vocabulary.csv", data_type="frame")
Words = federated(type="frame", addresses=list($a, $b),
                  ranges=list(list(0, 0), list($half, 1), list($half, 0), list($rows, 1)))
start = time()
numbers = transformapply(target=Words, spec="{ids: true, recode: [1]}", meta=Vocabulary)
expected = sum(table(numbers, 1, $words, 1) * rowSums(Vectors))
encoded = time()
Embedded = table(seq(1, $rows), numbers, $rows, $words) %*% Vectors
gathered = time()
Documents = matrix(Embedded, rows=$rows / $length, cols=$length * $dimensions)
reshaped = time()
print("transformapply: %.3f s", (encoded - start) / 1e9)
print("row gather: %.3f s", (gathered - encoded) / 1e9)
print("reshape: %.3f s", (reshaped - gathered) / 1e9)
assert(sum(numbers > 0) == $tokens)
assert(abs(sum(Documents) / expected - 1) < 1e-9)
print("result: %d x %d, with the expected sum", nrow(Documents), ncol(Documents))
"""

# Each site has half of the vocabulary's words.
LEARN = """
Words = federated(type="frame", addresses=list($a, $b),
                  ranges=list(list(0, 0), list($words %/% 2, 1), list($words %/% 2, 0), list($words, 1)))
start = time()
[numbers, Vocabulary] = transformencode(target=Words, spec="{ids: true, recode: [1]}")
assert(nrow(Vocabulary) == $words & sum(numbers) == $words * ($words + 1) / 2)
print("transformencode of %d distinct words: %.3f s", nrow(Vocabulary), (time() - start) / 1e9)
"""


def write_inputs(folder: Path, args: argparse.Namespace) -> int:
    """Writes the vocabulary and each site's documents, and returns the number of words that are not padding."""
    with (folder / "vocabulary.csv").open("w", encoding="utf-8") as vocabulary:
        vocabulary.writelines(f"w{word}·{word + 1}\n" for word in range(args.words))
    rng, tokens = random.Random(1), 0
    for site, share in zip(SITES, (range(args.words // 2), range(args.words // 2, args.words)), strict=True):
        (folder / site).mkdir()
        with (folder / site / "words.csv").open("w") as words:
            if args.learn:
                words.writelines(f"w{word}\n" for word in share)
                continue
            for _ in range(args.documents // 2):
                length = min(args.length, rng.randint(1, 2 * args.mean_length - 1))
                words.writelines(f"w{rng.randrange(args.words)}\n" for _ in range(length))
                words.write("<pad>\n" * (args.length - length))
                tokens += length
    return tokens


@contextlib.contextmanager
def worker(binary: Path, data: Path) -> Iterator[tuple[int, str]]:
    """Its process id and address."""
    command = [str(binary), "worker", "--insecure", "--listen", "127.0.0.1:0", "--release", "rows", "--data", str(data)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            addresses = (found[1] for line in process.stderr if (found := re.search(r"listening on (\S+)", line)))
            yield process.pid, next(addresses)
        finally:
            process.kill()


def peak_kilobytes(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path(__file__).parent.parent / "target/release/fedra")
    parser.add_argument("--documents", type=int, default=20_000)
    parser.add_argument("--length", type=int, default=1000, help="of a padded document, in words")
    parser.add_argument("--mean-length", type=int, default=100, help="before padding")
    parser.add_argument("--words", type=int, default=2_500_000, help="in the vocabulary")
    parser.add_argument("--dimensions", type=int, default=300)
    parser.add_argument("--planner", default="cost")
    parser.add_argument("--learn", action="store_true", help="time learning the vocabulary instead")
    args = parser.parse_args()
    binary, half = args.bin.resolve(), args.documents // 2 * args.length

    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        sizes = {"tokens": write_inputs(folder, args), "half": half, "rows": 2 * half, **vars(args)}
        (folder / "embed.dml").write_text(LEARN if args.learn else SCRIPT)
        workers = {site: stack.enter_context(worker(binary, folder / site)) for site in SITES}
        values = [f"{key}={sizes[key]}" for key in ("tokens", "half", "rows", "length", "words", "dimensions")]
        values += [f"{site}={address}/words.csv" for site, (_, address) in workers.items()]
        command = [str(binary), "run", "embed.dml", "--insecure", "--planner", args.planner, "-nvargs", *values]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
        peaks = {"coordinator": usage.ru_maxrss} | {site: peak_kilobytes(pid) for site, (pid, _) in workers.items()}

    shares = ", ".join(f"{who} {kilobytes * 1024 / 1e9:.2f}" for who, kilobytes in peaks.items())
    print(f"peak memory: at most {sum(peaks.values()) * 1024 / 1e9:.2f} GB in total ({shares})")
    sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    main()
