"""Compiled tasks, the Gymnasium adapter and feature maps."""
