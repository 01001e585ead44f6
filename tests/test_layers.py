"""The library stands alone, and its packages form layers."""

import ast
from pathlib import Path

import kbb

ROOT = Path(kbb.__file__).parent
FORBIDDEN = {"service", "fastapi", "starlette", "uvicorn", "httpx", "sqlalchemy", "alembic", "dbos"}

# From the bottom up. A module may import only from its own place and from those before it.
LAYERS = (
    *("arrays", "errors", "threads", "tuning", "validation", "options", "question", "report"),
    *("core", "tables", "functions", "data", "learners", "estimators", "history", "trust", "decisions"),
    *("models", "mdp", "shards", "examples", "evaluation", "interface", "__init__"),
)


def imported_modules(source):
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{source} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = {(source, name) for source in ROOT.rglob("*.py") for name in imported_modules(source)}


def place_of(source):
    return source.relative_to(ROOT).parts[0].removesuffix(".py")


def test_the_library_never_imports_the_service_or_its_stack():
    assert "numpy" in {name for _, name in IMPORTS}
    assert [(str(source), name) for source, name in IMPORTS if name.partition(".")[0] in FORBIDDEN] == []


def test_no_layer_imports_from_one_above_it():
    inner = {(source, name.split(".")[1]) for source, name in IMPORTS if name.startswith("kbb.")}
    assert [(str(source), used) for source, used in inner if LAYERS.index(used) > LAYERS.index(place_of(source))] == []


def test_everything_that_is_stored_lives_in_one_package():
    assert {place_of(source) for source, name in IMPORTS if name == "kbb.functions.parts.part"} == {"functions"}
