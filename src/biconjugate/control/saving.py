"""The agent file: a run's snapshot, and what it takes to build that run again."""

from typing import Any

from biconjugate.control.player import IN_EPISODE
from biconjugate.control.run import Run
from biconjugate.environments.registry import is_known_name
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.files import PathLike, load_arrays, save_arrays

FORMAT_VERSION = 1


def save(path: PathLike, run: Run, source: Any, caller_owns_episode: bool) -> None:
    blueprint, (description, arrays) = run.blueprint, run.snapshot()
    description |= {
        "algorithm": blueprint.name,
        "environment": blueprint.environment.name,
        "environment_is_named": isinstance(source, str),
        "network": blueprint.torso and type(blueprint.torso.module).__name__,
        "spaces": blueprint.spaces,
        "settings": dict(blueprint.used_settings),
        "caller_owns_episode": bool(caller_owns_episode and run.learner.clock[IN_EPISODE]),
    }
    save_arrays(path, "agent", FORMAT_VERSION, description, arrays)


class SavedAgent:
    """A file that has been read. Nothing in it is ever imported or run."""

    def __init__(self, path: PathLike) -> None:
        self._path = path
        self._description, self._arrays = load_arrays(path, "agent", FORMAT_VERSION)
        self.algorithm, self.seed = self._description["algorithm"], self._description["seed"]

    def environment(self, given: Any) -> Any:
        if given is not None:
            return given
        name = self._description["environment"]
        identifier = name.rpartition(":")[2]  # What comes before would be imported.
        if (
            self._description["environment_is_named"]
            and ".py:" not in name
            and is_known_name(identifier)
        ):
            return identifier
        raise self._needs("env", name)

    @property
    def identity(self) -> dict[str, Any]:
        """What a run was started with."""
        names = ("algorithm", "environment", "seed")
        return {name: self._description[name] for name in names} | self._description["settings"]

    def settings(self, rule: Any, network: Any) -> dict[str, Any]:
        """Return the keywords of a new agent, given the code that a file cannot hold."""
        settings = dict(self._description["settings"])
        if settings["cutoff"] is None and "task" not in self._arrays:
            del settings[
                "cutoff"
            ]  # Gymnasium had the time limit, so a compiled task needs its own.
        code = {"rule": rule, "network": network}
        saved = {"rule": settings.get("rule"), "network": self._description["network"]}
        for keyword, name in saved.items():
            if name is not None and code[keyword] is None:
                raise self._needs(keyword, name)
            if name is None and code[keyword] is not None:
                raise InputError(f"{self._path} was trained without a {keyword} of your own.")
        return settings | {keyword: given for keyword, given in code.items() if given is not None}

    def restore(self, run: Run) -> bool:
        """Put the saved state into a new `run`. Returns whether a caller's episode goes on."""
        if run.blueprint.spaces != self._description["spaces"]:
            raise InputError(
                f"{self._path} was trained on {self._description['environment']}, whose "
                f"observations or actions differ from those of {run.blueprint.environment.name}."
            )
        run.restore(self._description, self._arrays)
        if self._description["caller_owns_episode"]:
            run.learner.clock[IN_EPISODE] = 1
        return self._description["caller_owns_episode"]

    def _needs(self, keyword: str, name: str) -> InputError:
        flag = "from Python" if keyword == "network" else f"--{keyword} on the command line"
        return InputError(
            f"{self._path} was trained with your own code ({name}), and loading a file never runs "
            f"code. Give it again, as {keyword}=... ({flag})."
        )
