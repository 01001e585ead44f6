"""Backing up a SQLite service while it runs, and restoring it."""

from service.backup.making import backup
from service.backup.restoring import restore

__all__ = ["backup", "restore"]
