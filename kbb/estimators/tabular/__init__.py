"""Logs whose states are finite, solved exactly as their empirical MDP."""
