"""A service's data in each format that was released, with the predictions that it gave then.

After a new migration or artifact version, `python -m tests.stored` adds the current format.
"""

from pathlib import Path

from alembic.script import ScriptDirectory

from kbb.models.artifact import VERSION

FOLDER = Path(__file__).parent
CURRENT = f"database-{ScriptDirectory(FOLDER.parents[1] / 'alembic').get_current_head()}-artifact-{VERSION}"
