"""From what a user calls an environment to what an agent needs to know about it."""

import copy
import importlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import Any

from biconjugate.environments.classic import TASKS
from biconjugate.environments.observations import Leaf, leaves_of
from biconjugate.environments.task import Task
from biconjugate.foundation.errors import InputError, MissingExtraError, import_extra
from biconjugate.foundation.fingerprint import digest_of
from biconjugate.foundation.user_code import UserCode, is_reference

MAX_ACTIONS = 65_536


@dataclass(frozen=True)
class Environment:
    """A description, which can be sent to a worker. `make` returns a `Task` or a Gymnasium env."""

    name: str
    make: Callable[..., Any]
    is_compiled: bool
    leaves: tuple[Leaf, ...]
    actions: int
    first_action: int = 0
    cutoff: int | None = None  # A compiled task's default. Gymnasium envs cut themselves off.
    code_digest: Callable[[], str] = str  # Follows the user's code; only sweeps need it.


def find_environment(env: Any) -> Environment:
    """Describe a name, Gymnasium id, `file.py:name`, `Task`, Gymnasium env, or factory of one."""
    if is_reference(env):
        code = UserCode.read(env)
        found = _describe(code.name, partial(_make_from_file, code))
        return replace(found, code_digest=partial(str, code.digest))
    if isinstance(env, str):
        return _find_by_name(env)
    if not callable(env):
        found = _describe(None, partial(duplicate, env), env)
        return replace(found, code_digest=partial(digest_of, env))
    name = getattr(getattr(env, "func", env), "__name__", None)
    made = env()
    # A lambda, or `partial(gymnasium.make, ...)`, has no name that tells environments apart.
    found = _describe(None if name in ("<lambda>", "make") else name, env, made)
    if isinstance(made, Task):  # It has no state, and making it again might compile it again.
        return replace(found, make=partial(duplicate, made), code_digest=partial(digest_of, made))
    made.close()
    return replace(found, code_digest=partial(digest_of, env))


def is_known_name(name: str) -> bool:
    """Whether `name` can be made without importing anything that it asks for."""
    if name in TASKS or name.startswith("MinAtar/"):
        return True
    import gymnasium

    return name in gymnasium.registry


def duplicate(env: Any) -> Any:
    if isinstance(env, Task):
        return env
    try:
        return copy.deepcopy(env)
    except Exception as error:
        raise InputError(
            f"This needs a second copy of the environment, which cannot be copied ({error}). "
            "Give the agent a function that makes the environment, or give evaluate an env."
        ) from error


def _find_by_name(name: str) -> Environment:
    if name in TASKS:
        return _describe(name, partial(_builtin_task, name))
    return _find_gymnasium_id(name, _registration(name))


@lru_cache(maxsize=64)  # A grid asks once for each of its settings.
def _find_gymnasium_id(name: str, registration: _Registration) -> Environment:
    return replace(_describe(name, registration), code_digest=registration.digest)


def _builtin_task(name: str) -> Task:
    return TASKS[name]


def _make_from_file(code: UserCode) -> Any:
    found = code.load()
    return found() if callable(found) else duplicate(found)


def _name_of(env: Any) -> str:
    """Name an object by its Gymnasium id, but only if it is just what that id makes."""
    spec, outermost = getattr(env, "spec", None), type(env).__name__
    if spec is None:
        return type(getattr(env, "unwrapped", env)).__name__
    return f"{outermost}({spec.id})" if spec.additional_wrappers else spec.id


class _Registration:
    """Makes a registered environment, also in a worker that never ran its `register` call."""

    def __init__(self, spec: Any) -> None:
        self.spec = spec

    def __hash__(self) -> int:
        return id(self.spec)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Registration) and other.spec is self.spec

    def __call__(self) -> Any:
        import gymnasium

        try:
            # We check every step ourselves, and say which field is at fault.
            return gymnasium.make(self.spec, disable_env_checker=True)
        except gymnasium.error.DependencyNotInstalled as error:
            if "box2d" in str(self.spec.entry_point):
                raise MissingExtraError.about(self.spec.id, "box2d") from error
            raise InputError(f"{self.spec.id}: {error}") from error

    def digest(self) -> str:
        from gymnasium.envs.registration import load_env_creator

        spec, creator = self.spec, self.spec.entry_point
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
        return digest_of((creator, spec.kwargs, spec.max_episode_steps, spec.additional_wrappers))


def _registration(name: str) -> _Registration:
    import gymnasium

    module, _, identifier = name.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"Could not import {module!r} for {name!r}: {error}.") from error
    if identifier.startswith("MinAtar/") and identifier not in gymnasium.registry:
        with warnings.catch_warnings(action="ignore"):
            import_extra("minatar.gym", "minatar").register_envs()
    if identifier not in gymnasium.registry:
        known = {other.lower(): other for other in (*TASKS, *gymnasium.registry)}
        nearest = [known[match] for match in get_close_matches(identifier.lower(), known, n=1)]
        suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise InputError(
            f"Unknown environment {name!r}.{suggestion} "
            f"Allowed: {', '.join(TASKS)}, any Gymnasium id, or file.py:name."
        )
    return _Registration(gymnasium.registry[identifier])


def _describe(name: str | None, make: Callable[[], Any], *instance: Any) -> Environment:
    env = instance[0] if instance else make()
    if isinstance(env, Task):
        leaf = Leaf((), "numbers", (env.observation_size or env.state_size,))
        actions = _counted(env.actions)
        return Environment(name or "Task", make, True, (leaf,), actions, cutoff=env.cutoff)
    import gymnasium

    kind = type(env).__name__
    if isinstance(env, gymnasium.vector.VectorEnv) or hasattr(env, "num_envs"):
        raise InputError(f"{kind} is a vector environment. Give a single environment instead.")
    if not isinstance(env, gymnasium.Env):
        found = f"{name} gives a {kind}, which" if name else f"A {kind}"
        raise InputError(f"{found} is not a Gymnasium environment or a bc.Task.")
    name = name or _name_of(env)
    for attribute in ("observation_space", "action_space"):
        if not isinstance(getattr(env, attribute, None), gymnasium.Space):
            raise InputError(f"{name} needs a Gymnasium space as its {attribute}.")
    space, leaves = env.action_space, tuple(leaves_of(env.observation_space))
    if not instance:
        env.close()
    if not isinstance(space, gymnasium.spaces.Discrete):
        kind = "continuous " if isinstance(space, gymnasium.spaces.Box) else ""
        shown = " ".join(str(space).split())
        raise InputError(f"{name} has {kind}actions {shown}; only Discrete actions are supported.")
    return Environment(name, make, False, leaves, _counted(int(space.n)), int(space.start))


def _counted(actions: int) -> int:
    if actions > MAX_ACTIONS:
        raise InputError(f"The environment has {actions:,} actions; the limit is {MAX_ACTIONS:,}.")
    return actions
