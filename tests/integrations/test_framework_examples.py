import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("name", ["jax_qrc.py", "torch_qrc.py"])
def test_example_learns_cartpole(name, one_thread):
    returns = runpy.run_path(str(EXAMPLES / name))["train"](5000)
    assert np.mean(returns[-10:]) > 80  # Random actions earn about 22.
