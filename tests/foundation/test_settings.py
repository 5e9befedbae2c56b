import pytest

import biconjugate as bc
from biconjugate.control.trial import resolve


def test_keywords_are_read_in_any_letter_case():
    typed = resolve("qrc", "cartpole", 10, {"preset": "Thesis", "optimizer": "RMSProp "})
    clean = resolve("qrc", "cartpole", 10, {"preset": "thesis", "optimizer": "rmsprop"})
    assert typed.settings == clean.settings


def test_a_boolean_is_no_number():
    with pytest.raises(bc.InputError, match="stepsize = True"):
        resolve("qrc", "cartpole", 10, {"stepsize": True})
