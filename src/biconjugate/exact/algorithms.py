"""The prediction algorithms, as data that the learners and the stability check share."""

from typing import NamedTuple

from biconjugate import rules
from biconjugate.foundation.errors import unknown_name


class Algorithm(NamedTuple):
    summary: str
    form: int
    loss: int = rules.SQUARE
    settings: tuple[str, ...] = ()  # Those that it uses beyond the stepsize and the optimizer.
    ratio_limit: float = float("inf")
    emphatic: bool = False


_TD = {
    "td": Algorithm("Off-policy TD", rules.SEMI_GRADIENT, settings=("trace_decay",)),
    "vtrace": Algorithm("TD with ratios clipped at 1", rules.SEMI_GRADIENT, ratio_limit=1.0),
    "htd": Algorithm("Hybrid TD, corrected only off-policy", rules.HYBRID, settings=("eta",)),
    "etd": Algorithm("Emphatic TD", rules.SEMI_GRADIENT, settings=("trace_decay",), emphatic=True),
}
_GRADIENT_TD = {
    "gtd2": Algorithm("Saddlepoint gradient TD", rules.SADDLEPOINT, settings=("eta",)),
    "tdc": Algorithm("TD with a gradient correction", rules.CORRECTION, settings=("eta",)),
    "tdrc": Algorithm(
        "TD with a regularised correction", rules.CORRECTION, settings=("eta", "beta")
    ),
}

ALGORITHMS = dict(_TD)
for _name, _row in _GRADIENT_TD.items():
    _traces = ("trace_decay", "emphatic") if _row.form == rules.CORRECTION else ()
    ALGORITHMS[_name] = _row._replace(settings=_row.settings + _traces)
    ALGORITHMS[f"{_name}-huber"] = _row._replace(
        summary=f"{_name.upper()} for the Huber error",
        loss=rules.HUBER,
        settings=(*_row.settings, "threshold"),
    )
    ALGORITHMS[f"{_name}-abs"] = _row._replace(
        summary=f"{_name.upper()} for the absolute error", loss=rules.ABSOLUTE
    )


def find(name: str) -> Algorithm:
    if not isinstance(name, str) or name not in ALGORITHMS:
        raise unknown_name("prediction algorithm", name, ALGORITHMS)
    return ALGORITHMS[name]
