"""What the API, the worker and the dashboard all work with."""

from __future__ import annotations

from cachetools import cached

from service.database import Database
from service.jobs.changes import Changes
from service.jobs.queue import Queue
from service.settings import Settings
from service.storage import Storage


class Context:
    """The settings, with the database and storage that they name. Nothing is connected until it is used."""

    def __init__(self, settings: Settings) -> None:
        settings.make_data_dir()
        self.settings = settings
        self.database = Database(settings)
        self.storage = Storage(settings)
        self.queue = Queue(self.database)
        self.changes = Changes(self.database)

    def migrate(self) -> None:
        self.database.migrate()
        self.queue.migrate()


@cached({}, key=lambda settings: settings.model_dump_json())
def shared_context(settings: Settings) -> Context:
    """For a helper process, which is sent only the settings and keeps its connection from call to call."""
    return Context(settings)
