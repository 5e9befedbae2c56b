from biconjugate.cli.output import console, print_table


def catalogue() -> None:
    """List the algorithms, environments and settings."""
    from biconjugate.experiments.families import FAMILIES, family

    for name in FAMILIES:
        module = family(name)
        algorithms = ((key, algorithm.summary) for key, algorithm in module.ALGORITHMS.items())
        print_table([f"{name} algorithm", ""], algorithms)
        others = "any Gymnasium id or " if name == "control" else ""
        console().print(
            f"\nEnvironments: {', '.join(module.ENVIRONMENTS)}; or {others}file.py:name.\n"
        )
        fields = module.SETTINGS.model_fields
        print_table([f"{name} setting", ""], ((k, f.description or "") for k, f in fields.items()))
        print()
