"""QRC and TDRC losses for JAX. They work under `jit`, `vmap` and `grad`."""

from typing import Any

from biconjugate.foundation.errors import import_extra
from biconjugate.integrations.losses import Array, Losses

__all__ = ["h_penalty", "qrc_huber_loss", "qrc_loss", "tdrc_huber_loss", "tdrc_loss"]

jax = import_extra("jax", "jax")
jnp = jax.numpy


class _JaxLosses(Losses):
    xp = jnp

    def _array(self, value: Any, like: Array = None) -> Array:
        return jnp.asarray(value)

    def _cast(self, array: Array, dtype: Any) -> Array:
        return array.astype(dtype)

    def _is_integer(self, array: Array) -> bool:
        return jnp.issubdtype(array.dtype, jnp.integer)

    def _constant(self, array: Array) -> Array:
        return jax.lax.stop_gradient(array)

    def _take(self, values: Array, action: Array) -> Array:
        # Traced code cannot raise, so an action out of range gives NaN, not another's value.
        return jnp.take_along_axis(
            values, action[..., None], -1, mode="fill", wrap_negative_indices=False
        )[..., 0]

    def _leaves(self, parameters: Any) -> list[Array]:
        return jax.tree.leaves(parameters)


_losses = _JaxLosses()
qrc_loss = _losses.qrc_loss
qrc_huber_loss = _losses.qrc_huber_loss
tdrc_loss = _losses.tdrc_loss
tdrc_huber_loss = _losses.tdrc_huber_loss
h_penalty = _losses.h_penalty
