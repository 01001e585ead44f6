"""Fits whose memory does not grow with the rows.

A large table's rows are grouped by episode into shards on disk, each a random sample of the episodes. The first shard
is fitted as any small log is, which settles the reading, the history and the basis. Pure functions are then mapped
over all shards, here or on a Dask cluster, and their results are added.
"""

from kbb.shards.log import ShardedLog, in_shards
from kbb.shards.workplace import Workplace

__all__ = ["ShardedLog", "Workplace", "in_shards"]
