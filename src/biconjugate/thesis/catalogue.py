"""Every figure, in the order of the thesis."""

from biconjugate.foundation.errors import unknown_name
from biconjugate.thesis import chapter3, chapter4, chapter5, chapter6_control, chapter6_prediction
from biconjugate.thesis.figures import Figure

FIGURES = {
    declared.id: declared
    for chapter in (chapter3, chapter4, chapter5, chapter6_prediction, chapter6_control)
    for declared in vars(chapter).values()
    if isinstance(declared, Figure)
}


def find(ids: list[str]) -> list[Figure]:
    for id in ids:
        if id.lower() not in ("all", *FIGURES):
            raise unknown_name("figure", id, [*FIGURES, "all"])
    wanted = {id.lower() for id in ids}
    return [figure for id, figure in FIGURES.items() if wanted & {id, "all"}]
