"""Federated averaging of the benchmark's networks in Flower with PyTorch, on loopback.

    flower.py server NETWORK PORT ROUNDS RUNS    prints the seconds and the held-out accuracy of each run
    flower.py client NETWORK PORT SITE

This uses `start_server` and `start_client`, which keep one process and one stream for each site. Flower's newer runtime
polls, and starts a process for each message.
"""

from __future__ import annotations

import os
import sys
import time
from typing import Any

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
sys.dont_write_bytecode = True

import flwr
import numpy as np
import torch
from images import HELD_OUT, images
from torch import nn

Weights = list[np.ndarray]


def network(name: str) -> nn.Module:
    if name == "mlp":
        return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    first = [nn.Unflatten(1, (1, 28, 28)), nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, nn.Conv2d(16, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1568, 10))


def tensors(site: int) -> tuple[torch.Tensor, torch.Tensor]:
    table = images(site).to_numpy()
    return torch.tensor(table[:, :-1], dtype=torch.float32).contiguous(), torch.tensor(table[:, -1] - 1).long()


def weights_of(model: nn.Module) -> Weights:
    return [weights.numpy() for weights in model.state_dict().values()]


def load(model: nn.Module, weights: Weights) -> None:
    model.load_state_dict(dict(zip(model.state_dict(), map(torch.from_numpy, weights))))


class Site(flwr.client.NumPyClient):
    def __init__(self, name: str, site: int) -> None:
        self.model, (self.x, self.y) = network(name), tensors(site)

    def fit(self, parameters: Weights, config: dict[str, Any]) -> tuple[Weights, int, dict[str, Any]]:
        load(self.model, parameters)
        optimiser = torch.optim.SGD(self.model.parameters(), lr=0.01)
        for batch in torch.randperm(len(self.x)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(self.model(self.x[batch]), self.y[batch]).backward()
            optimiser.step()
        return weights_of(self.model), len(self.x), {}


class TimedRuns(flwr.server.strategy.FedAvg):
    """Starts anew after so many rounds. The clock runs from when both sites are there."""

    def __init__(self, name: str, rounds: int) -> None:
        start = flwr.common.ndarrays_to_parameters(weights_of(network(name)))
        super().__init__(fraction_evaluate=0, initial_parameters=start)
        self.name, self.rounds, self.started = name, rounds, 0.0

    def configure_fit(self, server_round: int, parameters: Any, client_manager: Any) -> Any:
        if (server_round - 1) % self.rounds == 0:
            client_manager.wait_for(2)
            self.started = time.perf_counter()
            parameters = flwr.common.ndarrays_to_parameters(weights_of(network(self.name)))
        return super().configure_fit(server_round, parameters, client_manager)

    def evaluate(self, server_round: int, parameters: Any) -> None:
        if server_round > 0 and server_round % self.rounds == 0:
            seconds, model, (x, y) = time.perf_counter() - self.started, network(self.name), tensors(HELD_OUT)
            load(model, flwr.common.parameters_to_ndarrays(parameters))
            with torch.no_grad():
                print(seconds, float((model(x).argmax(1) == y).float().mean()), flush=True)


def main() -> None:
    role, name, port, *numbers = sys.argv[1:]
    # Two sites share two cores, and more threads than that would slow both.
    torch.set_num_threads(1)
    if role == "client":
        flwr.client.start_client(server_address=f"127.0.0.1:{port}", client=Site(name, int(numbers[0])).to_client())
    else:
        rounds, runs = map(int, numbers)
        config = flwr.server.ServerConfig(num_rounds=rounds * runs)
        flwr.server.start_server(server_address=f"127.0.0.1:{port}", config=config, strategy=TimedRuns(name, rounds))


if __name__ == "__main__":
    main()
