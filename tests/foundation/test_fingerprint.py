import importlib
import os
import subprocess
import sys
import threading

import pytest

from biconjugate.foundation.errors import InputError
from biconjugate.foundation.fingerprint import digest_of

SCRIPT = """
import abc, dataclasses, enum, functools, logging, typing
import gymnasium
LOG = logging.getLogger('maze')
SIZE = 3

@functools.cache
def helper():
    return "a" in {"a", "b", "c", "d"}

class Move(enum.Enum):
    LEFT, RIGHT = 0, 1

class Cell(typing.NamedTuple):
    row: int

class Info(typing.TypedDict):
    keys: int

@dataclasses.dataclass
class Rules:
    doors: list[str] = dataclasses.field(default_factory=list)

class Maze(gymnasium.Env[int, int], abc.ABC):
    def __init__(self):
        super().__init__()
        LOG.info(Move.LEFT, Cell(1), Rules(), Info(keys=0))

    kinds = {"wall", "door", "key", "goal"}

    @functools.cached_property
    def area(self):
        return SIZE * 1

    def step(self, action, slip=0.1):
        return helper()

make = lambda: Maze()
"""


def digest(script):
    exec(script, cell := {"__name__": "__main__"})
    return digest_of(cell["make"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SIZE = 3", "SIZE = 4"),
        ('"d"}', '"e"}'),
        ("key", "lock"),
        ("* 1", "* 2"),
        ("0.1", "0.2"),
        ("0, 1", "1, 0"),
    ],
)
def test_every_edit_that_matters_changes_the_digest(old, new):
    assert digest(SCRIPT) == digest("# A remark.\n" + SCRIPT) != digest(SCRIPT.replace(old, new))


def test_a_global_that_only_shares_an_attributes_name_does_not_count():
    script = SCRIPT.replace("return helper()", "return self.agent")
    assert digest(script) == digest(script + "import threading; agent = threading.Lock()")


def test_processes_agree():
    script = SCRIPT + "from biconjugate.foundation.fingerprint import *; print(digest_of(make))"
    found = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": s}
        )
        for s in "123"
    }
    assert len(found) == 1


@pytest.mark.parametrize("body", ["pass", "size: int = 3", "size: OnlyForTheTypeChecker = 3"])
@pytest.mark.parametrize("decorator", ["", "@dataclasses.dataclass"])
def test_annotations_count_alike_before_and_after_they_are_read(decorator, body):
    namespace = {"__name__": "notebook"}
    exec(f"import abc, dataclasses\n{decorator}\nclass Maze(abc.ABC):\n    {body}", namespace)
    before = digest_of(namespace["Maze"])
    namespace["OnlyForTheTypeChecker"] = int
    assert len(namespace["Maze"].__annotations__) == (body != "pass")
    assert digest_of(namespace["Maze"]) == before


def test_a_module_counts_as_it_was_imported(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    script, file = "import prices\nmake = lambda: prices.COST", tmp_path / "prices.py"
    file.write_text("COST = 1")
    before = digest(script)
    file.write_text("COST = 22")
    assert digest(script) == before  # The old code still runs, so its results are still right.
    importlib.reload(sys.modules["prices"])
    assert digest(script) != before
    del sys.modules["prices"]


def test_what_cannot_be_copied_is_named():
    with pytest.raises(InputError, match="cannot be copied"):
        digest_of([threading.Lock()])
