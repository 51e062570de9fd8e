"""A PyTorch `Sequential` as fedra's layers, and its weights on their way there and back.

No code of the module's runs at a site. So a layer is taken only if fedra's computes exactly the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from fedra import layers, typed_json
from fedra.layers import Activation, Layer
from fedra.typed_json import Array, Entry

_ACTIVATIONS: dict[type, Activation] = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.Sigmoid: "sigmoid"}

# The last layer that each family's loss has built in.
_LINKS = {"binomial": (nn.Sigmoid,), "multinomial": (nn.Softmax, nn.LogSoftmax)}

_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
_POOLS: dict[type, Literal["max", "mean"]] = {nn.MaxPool2d: "max", nn.AvgPool2d: "mean"}

# The settings that fedra's layers do not have, each with the value at which it makes no difference.
_FIXED: dict[type, dict[str, object]] = {
    nn.Conv2d: {"groups": 1, "dilation": (1, 1), "padding_mode": "zeros"},
    nn.MaxPool2d: {"dilation": 1, "ceil_mode": False, "return_indices": False},
    nn.AvgPool2d: {"ceil_mode": False, "count_include_pad": True, "divisor_override": None},
    nn.Flatten: {"start_dim": 1, "end_dim": -1},
    nn.LayerNorm: {"eps": 1e-5, "elementwise_affine": True},
    nn.Embedding: {"padding_idx": 0, "max_norm": None, "scale_grad_by_freq": False},
    **{norm: {"eps": 1e-5, "momentum": 0.1, "affine": True, "track_running_stats": True} for norm in _NORMS},
}


class Translation:
    def __init__(self, model: object, family: str, image: tuple[int, int, int] | None) -> None:
        self._modules = _steps(model)
        if self._modules and type(self._modules[-1]) in _LINKS.get(family, ()):
            last = self._modules.pop()
            if getattr(last, "dim", 1) not in (1, -1):
                raise ValueError(f"{last} must work along `dim=1`")
        if self._modules and type(first := self._modules[0]) is nn.Unflatten and first.dim in (1, -1) and image is None:
            if len(first.unflattened_size) != 3:
                raise ValueError(f"{first} must give (channels, height, width)")
            channels, height, width = (int(side) for side in first.unflattened_size)
            image = (channels, height, width)
            self._modules.pop(0)
        self.image = image
        self._shape = "rows" if image is None else "images"
        self.layers = [layer for module in self._modules if (layer := self._layer(module))]
        if self._shape != "rows":
            raise ValueError("the module must end in a row of scores; put `nn.Flatten()` before its last layers")
        parameters, _ = _tensors(self._modules)
        if len({id(tensor) for tensor, _ in parameters}) < len(parameters):
            raise ValueError("two layers share their weights, which fedra would train apart")
        if not all(tensor.requires_grad for tensor, _ in parameters):
            raise ValueError("the module has frozen weights, and fedra trains them all")
        self.precision = "double" if any(tensor.dtype == torch.float64 for tensor, _ in parameters) else "single"

    def _layer(self, module: Any) -> Layer | None:
        kind = type(module)
        for setting, value in _FIXED.get(kind, {}).items():
            if getattr(module, setting) != value:
                raise ValueError(f"{module} needs `{setting}={value!r}`")
        takes_images = kind in (nn.Conv2d, nn.BatchNorm2d, *_POOLS)
        takes_rows = kind in (nn.Linear, nn.BatchNorm1d, nn.LayerNorm, nn.Embedding)
        if takes_images and self._shape != "images":
            raise ValueError(f"{module} takes images; state `image=(channels, height, width)`, and flatten them later")
        if takes_rows and self._shape != "rows":
            raise ValueError(f"{module} takes flat rows here, so put `nn.Flatten()` before it")
        if kind in _ACTIVATIONS:
            return layers.activation(_ACTIVATIONS[kind])
        if kind in _POOLS:
            size, stride, padding = (_square(module, name) for name in ("kernel_size", "stride", "padding"))
            return layers.pooling(size, _POOLS[kind], stride=stride, padding=padding)
        if kind in _NORMS:
            return layers.batch_norm()
        if kind is nn.Linear:
            return layers.dense(module.out_features, bias=module.bias is not None)
        if kind is nn.Conv2d:
            size, stride, padding = (_square(module, name) for name in ("kernel_size", "stride", "padding"))
            return layers.convolution(
                module.out_channels, size, stride=stride, padding=padding, bias=module.bias is not None
            )
        if kind is nn.Dropout:
            return layers.dropout(module.p)
        if kind is nn.LayerNorm and module.bias is not None and len(module.normalized_shape) == 1:
            return layers.layer_norm()
        if kind is nn.Embedding:
            if module.weight[0].any():
                raise ValueError(f"the vector of the padding in {module} must be zeros")
            self._shape = "sequences"
            return layers.embedding(module.embedding_dim, module.num_embeddings - 1)
        if kind is nn.Flatten:
            self._shape = "rows"
            return None
        known = [
            nn.Linear,
            nn.Conv2d,
            *_POOLS,
            *_NORMS,
            nn.LayerNorm,
            nn.Embedding,
            nn.Dropout,
            nn.Flatten,
            *_ACTIVATIONS,
        ]
        raise TypeError(f"fedra has no layer like {module}; it has {', '.join(own.__name__ for own in known)}")

    def weights(self) -> dict[str, Entry]:
        """The `start` of DML's `neuralNetwork`."""
        parts = zip(("parameters", "statistics"), _tensors(self._modules))
        return {
            name: typed_json.of_list([typed_json.of_array(_numbers(view)) for _, view in own]) for name, own in parts
        }


def load(
    model: object,
    trained: Sequence[dict[str, Any]],
    family: str,
    parameters: Sequence[Array],
    statistics: Sequence[Array],
) -> None:
    """`trained` has the layers of the fit."""
    channels, height, width = (int(side) for side in trained[0]["input"])
    steps = _steps(model)
    takes_images = height * width > 1 and type(steps[0]) is not nn.Unflatten
    translation = Translation(model, family, (channels, height, width) if takes_images else None)
    views = [view for part in _tensors(steps) for _, view in part]
    arrays = [*parameters, *statistics]
    are_shaped_alike = [tuple(view.shape) for view in views] == [array.shape for array in arrays]
    if not are_shaped_alike or _outline([layer.settings for layer in translation.layers]) != _outline(trained):
        raise ValueError("this module does not have the layers of the network that was trained")
    for view, array in zip(views, arrays):
        view.copy_(torch.from_numpy(array))


def _outline(described: Sequence[Mapping[str, Any]]) -> list[object]:
    """What a network predicts by, apart from its weights."""
    steps: list[object] = []
    for layer in described:
        if layer["kind"] not in ("activation", "dropout"):
            steps.append([layer.get(setting) for setting in ("kind", "stride", "padding")])
        if "pooling" in layer["kind"]:
            steps.append(layer["size"])
        if layer.get("activation") not in (None, "none"):
            steps.append(layer["activation"])
    return steps


def _steps(model: object) -> list[nn.Module]:
    """The layers in order, with those of an inner `Sequential` in its place. A subclass may compute anything."""
    if type(model) is not nn.Sequential:
        raise TypeError(
            f"a network is a list of `fedra.layers` or a plain `torch.nn.Sequential`, not {type(model).__name__}"
        )

    def flat(sequence: nn.Sequential) -> Iterator[nn.Module]:
        for module in sequence:
            if module._forward_hooks or module._forward_pre_hooks:
                raise ValueError(f"{module} has hooks, which cannot run at the sites")
            if type(module) is nn.Sequential:
                yield from flat(module)
            elif type(module) is not nn.Identity:
                yield module

    return list(flat(nn.Sequential(model)))


def _square(module: Any, setting: str) -> int:
    value = getattr(module, setting)
    if value == "valid":
        return 0
    if value == "same" and _square(module, "kernel_size") % 2 == 1:
        return _square(module, "kernel_size") // 2
    if isinstance(value, int):
        return value
    if isinstance(value, str) or value[0] != value[-1]:
        raise ValueError(f"the `{setting}` of {module} must be the same on all sides")
    return int(value[0])


Tensors = list[tuple[torch.Tensor, torch.Tensor]]


def _tensors(modules: Sequence[Any]) -> tuple[Tensors, Tensors]:
    """The parameters and the running statistics in fedra's order, each with a view of it in fedra's layout."""
    parameters: Tensors = []
    statistics: Tensors = []
    for module in modules:
        kind, weight, bias = type(module), getattr(module, "weight", None), getattr(module, "bias", None)
        if weight is None:
            continue
        as_row = kind in (nn.Linear, nn.LayerNorm)
        if kind is nn.Linear:
            parameters.append((weight, weight.detach().t()))
        elif kind is nn.Embedding:
            parameters.append((weight, weight.detach()[1:]))
        else:
            parameters.append(
                (weight, weight.detach().view(1, -1) if as_row else weight.detach().view(len(weight), -1))
            )
        if bias is not None:
            parameters.append((bias, bias.detach()[None, :] if as_row else bias.detach()[:, None]))
        if kind in _NORMS:
            statistics += [(tensor, tensor[:, None]) for tensor in (module.running_mean, module.running_var)]
    return parameters, statistics


def _numbers(tensor: torch.Tensor) -> Array:
    return np.asarray(tensor.to("cpu", torch.float64).numpy())
