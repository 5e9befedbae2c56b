"""Bridges to other frameworks. Each module imports its framework, so none is imported here."""
