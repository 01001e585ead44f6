"""Stored MDP specs."""
