"""From a table and a question to transitions."""

from kbb.data.meaning import steps_of, stored_reading
from kbb.data.preparation import Prepared, prepare
from kbb.data.resolution import resolve
from kbb.data.roles import suggest_roles
from kbb.data.usage import Usage
from kbb.functions.encoding import Encoding

__all__ = ["Encoding", "Prepared", "Usage", "prepare", "resolve", "steps_of", "stored_reading", "suggest_roles"]
