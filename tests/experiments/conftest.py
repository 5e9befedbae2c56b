import fake_trials
import pytest

from biconjugate.experiments import families


@pytest.fixture
def fake(monkeypatch, tmp_path):
    """Work in an empty folder, with formulas in place of learners."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(families, "families", lambda: [fake_trials])
    fake_trials.CALLS.clear()
