"""Families of problems whose parameters are drawn from a seed: `DEVELOPMENT["hotel"](seed)` is one problem.

Methods are developed on `DEVELOPMENT`. `KEPT_ASIDE` is for published figures alone: a family that has guided a change
no longer says how the change does on a problem that it has never met.
"""

from benchmarks.families import development, gym, kept_aside

DEVELOPMENT = {family.__name__.lower(): family for family in (*development.FAMILIES, *gym.DEVELOPMENT)}
KEPT_ASIDE = {family.__name__.lower(): family for family in (*kept_aside.FAMILIES, *gym.KEPT_ASIDE)}
