"""An episode as an animated GIF."""

from typing import Any

import numpy as np

from biconjugate.control.loops import CompiledLoop, Loop
from biconjugate.environments.task import Task
from biconjugate.foundation.errors import InputError, MissingExtraError, import_extra
from biconjugate.foundation.files import PathLike, atomic_path

MOST_FRAMES = 1000  # They are all held in memory.
_SMALLEST_SIDE = 320  # Pixels. Smaller pictures, such as MinAtar's, are enlarged.


class Recording:
    def __init__(self, env: Any, name: str) -> None:
        self._images = import_extra("PIL.Image", "gif")
        self._env = env
        self._frames: list[Any] = []
        if isinstance(env, Task):
            can_draw, rate = env.render is not None, None
        else:
            can_draw = "rgb_array" in env.metadata.get("render_modes", ())
            rate, env.unwrapped.render_mode = env.metadata.get("render_fps"), "rgb_array"
        if not can_draw:
            needed = "render function" if isinstance(env, Task) else "rgb_array render mode"
            raise InputError(f"{name} cannot be recorded: it has no {needed}.")
        self._milliseconds = max(20, 1000 // (rate or 25))  # Browsers slow anything shorter.

    @property
    def is_full(self) -> bool:
        return len(self._frames) >= MOST_FRAMES

    def capture(self, loop: Loop) -> None:
        from gymnasium.error import DependencyNotInstalled

        state = (loop.state,) if isinstance(loop, CompiledLoop) else ()
        try:
            pixels = np.asarray(self._env.render(*state))
        except DependencyNotInstalled as error:
            raise MissingExtraError.about("Recording", "gif") from error
        if pixels.ndim != 3 or pixels.shape[2] != 3:
            raise InputError(f"render must return an RGB image, not one of shape {pixels.shape}.")
        if pixels.dtype.kind == "f" and pixels.max() <= 1:
            pixels = 255 * pixels
        zoom = max(1, _SMALLEST_SIDE // max(pixels.shape[:2]))
        pixels = pixels.astype(np.uint8).repeat(zoom, axis=0).repeat(zoom, axis=1)
        method = self._images.Quantize.FASTOCTREE
        self._frames.append(self._images.fromarray(pixels).quantize(method=method))

    def save(self, path: PathLike) -> None:
        first, *others = self._frames
        with atomic_path(path) as temporary:
            options = {"duration": self._milliseconds, "loop": 0, "optimize": False}
            first.save(temporary, "GIF", save_all=True, append_images=others, **options)
