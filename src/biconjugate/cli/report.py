from biconjugate.cli.options import Folder
from biconjugate.cli.output import print_report


def report(folder: Folder) -> None:
    """Summarise a results folder, and write DIR/report.html."""
    from biconjugate.experiments.results import load_results

    print_report(load_results(folder), folder)
