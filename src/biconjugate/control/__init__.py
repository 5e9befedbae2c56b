"""Agents that learn to act."""
