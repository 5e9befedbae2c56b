"""QRC and TDRC losses for PyTorch. They work under `torch.func` and `torch.compile`."""

from typing import Any

from biconjugate.foundation.errors import import_extra
from biconjugate.integrations.losses import Array, Losses

__all__ = ["h_penalty", "qrc_huber_loss", "qrc_loss", "tdrc_huber_loss", "tdrc_loss"]

torch = import_extra("torch", "torch")


class _TorchLosses(Losses):
    xp = torch

    def _array(self, value: Any, like: Array = None) -> Array:
        return torch.as_tensor(value, device=None if like is None else like.device)

    def _cast(self, array: Array, dtype: Any) -> Array:
        return array.to(dtype)

    def _is_integer(self, array: Array) -> bool:
        return not array.is_floating_point() and array.dtype != torch.bool

    def _constant(self, array: Array) -> Array:
        return array.detach()

    def _take(self, values: Array, action: Array) -> Array:
        return values.gather(-1, action[..., None].long())[..., 0]

    def _leaves(self, parameters: Any) -> list[Array]:
        return [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)


_losses = _TorchLosses()
qrc_loss = _losses.qrc_loss
qrc_huber_loss = _losses.qrc_huber_loss
tdrc_loss = _losses.tdrc_loss
tdrc_huber_loss = _losses.tdrc_huber_loss
h_penalty = _losses.h_penalty
