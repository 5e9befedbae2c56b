from biconjugate.cli.options import Folder
from biconjugate.cli.output import print_table


def status(folder: Folder) -> None:
    """Count a sweep's finished and missing runs."""
    from biconjugate.experiments.status import status

    table = status(folder)
    planned, missing = int(table["planned"].sum()), int(table["missing"].sum())
    if (table["stage"] == "sweep").all():
        table = table.drop("stage")
    print_table(table.columns, table.iter_rows())
    print(f"\n{planned - missing:,} of {planned:,} runs are done.")
