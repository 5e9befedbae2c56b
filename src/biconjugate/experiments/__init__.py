"""Sweeps: describing a study, running it anywhere, and keeping its results."""
