"""The library stands alone: it knows nothing of the service, HTTP or SQL."""

import ast
from pathlib import Path

import kbb

FORBIDDEN = {"service", "fastapi", "starlette", "uvicorn", "httpx", "sqlalchemy", "alembic", "dbos"}


def imported_packages(source):
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


def test_the_library_never_imports_the_service_or_its_stack():
    imports = {
        (source, name) for source in Path(kbb.__file__).parent.rglob("*.py") for name in imported_packages(source)
    }
    assert "numpy" in {name for _, name in imports}
    assert [(str(source), name) for source, name in imports if name in FORBIDDEN] == []
