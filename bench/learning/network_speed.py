#!/usr/bin/env python3
"""Times ten rounds of federated averaging at two sites of 5,000 images, beside Flower with PyTorch.

Both train in single precision by plain gradient descent, on shuffled batches of 64. Their data is loaded and their
processes are warm: a first run is not counted. Needs flwr, torch and pandas.
"""

from __future__ import annotations

import argparse
import contextlib
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True

from federation import serve
from images import HELD_OUT, images

ROUNDS = 10

LAYERS = {
    "mlp": 'denseLayer(256, "relu"), denseLayer(10)',
    "cnn": 'convolutionLayer(16, 5, "relu", padding=2), poolingLayer(2), '
    'convolutionLayer(32, 5, "relu", padding=2), poolingLayer(2), denseLayer(10)',
}

SCRIPT = """
D = federated("images")
X = D[, 1:784]
y = D[, "digit"]
print(sum(X) + sum(y))
started = time()
fit = neuralNetwork(X, y, list({layers}), image=list(1, 28, 28), rounds={rounds}, batchSize=64,
                    optimiser="sgd", rate=0.01, momentum=0, precision="single", verbose=FALSE)
print("seconds " + (time() - started) / 1e9)
H = read("held_out.parquet")
print("accuracy " + mean(predict(fit, H[, 1:784], type="class") == H[, "digit"]))
"""


def flower(name: str, runs: int) -> list[tuple[float, float]]:
    """The seconds and the accuracy of each run."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with contextlib.ExitStack() as stack:

        def start(role: str, *numbers: int) -> subprocess.Popen[str]:
            command = [sys.executable, str(Path(__file__).with_name("flower.py")), role, name, *map(str, (port, *numbers))]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        server = start("server", ROUNDS, runs)
        while server.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
                break
            time.sleep(0.1)
        for site in range(2):
            start("client", site)
        printed, _ = server.communicate(timeout=600 * runs)
    return [(float(seconds), float(accuracy)) for seconds, accuracy in map(str.split, printed.splitlines())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(LAYERS), help="mlp or cnn; by default both")
    parser.add_argument("--bin", type=lambda path: Path(path).resolve(), default="target/release/fedra")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with serve(args.bin, [{"images": images(site)} for site in range(2)], images(HELD_OUT)) as federation:
        for name in args.names:
            found = [federation.run(SCRIPT.format(layers=LAYERS[name], rounds=ROUNDS)) for _ in range(1 + args.runs)]
            sides = {"fedra": [(run["seconds"], run["accuracy"]) for run in found], "Flower": flower(name, 1 + args.runs)}
            medians = {side: [statistics.median(figures) for figures in zip(*runs[1:])] for side, runs in sides.items()}
            for side, (seconds, accuracy) in medians.items():
                print(f"{name} {side:7} {seconds:6.2f} s, held-out accuracy {accuracy:.2%}")
            print(f"{name}: fedra takes {medians['fedra'][0] / medians['Flower'][0]:.2f} of the time; the target is at most 0.5")


if __name__ == "__main__":
    main()
