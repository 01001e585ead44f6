from pathlib import Path

from service.settings import Settings

PAGE = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text()


def test_every_setting_that_is_no_limit_is_listed():
    names = [f"`KBB_{name.upper()}`" for name in Settings.model_fields if not name.startswith("max_")]
    assert [name for name in names if name not in PAGE] == []
