"""An API process's fork server imports this module, and with it all that a helper will need."""

from service.processes.importing import for_good

with for_good():
    import kbb.tables.readers.choice  # noqa: F401
    import service.app  # noqa: F401
