"""A PyTorch module that is trained at the sites is the module that comes back."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import needs_module

import fedra

needs_module("torch")

import torch
from torch import nn

PIXELS = [f"x{at}" for at in range(36)]


@pytest.fixture(scope="module")
def pooled():
    random = np.random.default_rng(5)
    table = pd.DataFrame(random.normal(size=(120, 36)).round(2), columns=PIXELS)
    table["label"] = table[PIXELS[:3]].to_numpy().argmax(axis=1)
    return table.assign(first=random.integers(0, 5, 120), second=random.integers(0, 5, 120))


@pytest.fixture
def data(tmp_path, pooled):
    for name, rows in {"east": pooled[:60], "west": pooled[60:]}.items():
        (tmp_path / name).mkdir()
        rows.to_csv(tmp_path / name / "images.csv", index=False)
    torch.manual_seed(0)
    sites = fedra.simulate(tmp_path, release="rows")
    return sites, sites.matrix("images")


def convolutional():
    return nn.Sequential(
        nn.Unflatten(1, (1, 6, 6)),
        nn.Sequential(nn.Conv2d(1, 3, 3, padding="same", bias=False), nn.BatchNorm2d(3), nn.ReLU()),
        nn.Conv2d(3, 4, 2),
        nn.MaxPool2d(2, stride=1),
        nn.Tanh(),
        nn.AvgPool2d(3, stride=2, padding=1),
        nn.Flatten(),
        nn.Linear(16, 3),
    )


def dense():
    return nn.Sequential(
        nn.Linear(36, 8),
        nn.LayerNorm(8),
        nn.Sigmoid(),
        nn.Identity(),
        nn.Linear(8, 5, bias=False),
        nn.BatchNorm1d(5),
        nn.Linear(5, 3),
    )


def embedding():
    return nn.Sequential(nn.Embedding(5, 4, padding_idx=0), nn.Flatten(), nn.Linear(8, 3))


@pytest.mark.parametrize("make", [convolutional, dense, embedding])
def test_a_round_is_the_mean_of_pytorchs_own_steps(data, pooled, make):
    (sites, D), model = data, make().double()
    columns, kind = (["first", "second"], torch.long) if make is embedding else (PIXELS, torch.double)
    features, labels = torch.tensor(pooled[columns].to_numpy(), dtype=kind), torch.tensor(pooled["label"].to_numpy())
    stepped = []
    for rows in (slice(0, 60), slice(60, 120)):
        own = copy.deepcopy(model)
        optimiser = torch.optim.SGD(own.parameters(), lr=0.1, momentum=0.9)
        for _ in range(2):
            optimiser.zero_grad()
            nn.functional.cross_entropy(own(features[rows]), labels[rows]).backward()
            optimiser.step()
        stepped.append(own.state_dict())

    X = D[:, columns]
    fit = X.neural_network(D[:, "label"], model, family="multinomial", rounds=1, epochs=2, batch_size=60, rate=0.1)
    results = sites.study(fit=fit, scores=fit.predict(X, "link"), classes=fit.predict(X, "class")).run()
    assert fit.load_into(model) is model
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            assert_allclose(tensor, (stepped[0][name] + stepped[1][name]) / 2, atol=1e-9, err_msg=name)
    scores = model.eval()(features).detach()
    assert_allclose(results["scores"], scores, atol=1e-9)
    assert_allclose(results["classes"], scores.argmax(dim=1))


def test_it_learns_under_the_default_policy(data, pooled, tmp_path):
    D = fedra.simulate(tmp_path).matrix("images")
    model = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 3), nn.LogSoftmax(dim=1))
    fit = D[:, :3].neural_network(D[:, "label"], model, family="multinomial", rounds=20, rate=0.1)
    predicted = (
        fit.load_into(model).eval()(torch.tensor(pooled[PIXELS[:3]].to_numpy(), dtype=torch.float)).argmax(dim=1)
    )
    assert 'precision="single"' in fit.script and (predicted.numpy() == pooled["label"]).mean() > 0.9
    with pytest.raises(ValueError, match="does not have the layers"):
        fit.load_into(dense())
    model[1] = nn.Tanh()
    with pytest.raises(ValueError, match="does not have the layers"):
        fit.load_into(model)


def test_a_confusion_table_has_the_labels_from_zero(data, pooled):
    X, y = data[1][:, :3], data[1][:, "label"]
    confusion = X.neural_network(y, [fedra.layers.dense(3)], family="multinomial", rounds=2).evaluate(X, y).confusion
    assert confusion.sum().to_dict() == pooled["label"].value_counts().to_dict() and list(confusion.index) == [0, 1, 2]


class Residual(nn.Linear):
    def forward(self, x):
        return x + super().forward(x)


def test_a_layer_that_fedra_would_compute_otherwise_is_refused(data):
    shared, hooked, images = nn.Linear(36, 36), nn.Linear(36, 1), nn.Unflatten(1, (1, 6, 6))
    hooked.register_forward_hook(lambda *_: None)
    for cause, modules in {
        "no layer like GELU": [nn.GELU()],
        "no layer like Residual": [Residual(36, 36)],
        "share their weights": [shared, shared],
        "frozen": [nn.Linear(36, 1).requires_grad_(False)],
        "hooks": [hooked],
        "dilation": [images, nn.Conv2d(1, 1, 3, dilation=2)],
        "same on all sides": [images, nn.Conv2d(1, 1, (3, 1))],
        "takes images": [nn.Conv2d(1, 1, 3)],
        "Flatten": [images, nn.Linear(6, 1)],
        "eps": [nn.BatchNorm1d(36, eps=0.1)],
        "padding_idx": [nn.Embedding(5, 2)],
    }.items():
        with pytest.raises((TypeError, ValueError), match=cause):
            data[1][:, :36].neural_network(data[1][:, "label"], nn.Sequential(*modules), family="gaussian")


def test_weights_that_do_not_fit_the_features_are_an_error(data):
    fit = data[1][:, :5].neural_network(data[1][:, "label"], nn.Sequential(nn.Linear(4, 1)), family="gaussian")
    with pytest.raises(fedra.ScriptError, match="must be a 5 x 1 matrix, not 4 x 1"):
        fit.compute()
