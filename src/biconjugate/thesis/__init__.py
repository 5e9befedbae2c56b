"""The figures of Patterson (2024): a study, a plot and a verdict on each claim."""
