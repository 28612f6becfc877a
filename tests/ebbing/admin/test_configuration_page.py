"""docs/configuration.md against the code. Run this file with Python to rewrite the page's table of settings."""

import re
from pathlib import Path

from ebbing import Settings
from ebbing.memory import Category, Profile
from ebbing.profiles.loading import SHIPPED, load_profile

PAGE = Path(__file__).parents[3] / "docs" / "configuration.md"
HEAD = "| variable | default | meaning |\n|---|---|---|\n"
TABLE = re.compile(re.escape(HEAD) + r"(\|.*\n)*")


def shown(default):
    if isinstance(default, Path):
        return "the user's data folder"
    if default in (None, ()):
        return ""
    if type(default) is int and default % 86_400 == 0:
        return f"`{default}` ({default // 86_400} days)"
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"


def table():
    return HEAD + "".join(
        f"| `{field.validation_alias or f'EBBING_{name.upper()}'}` | {shown(field.default)} | {field.description} |\n"
        for name, field in Settings.model_fields.items()
    )


def page():
    return PAGE.read_text(encoding="utf-8")


def test_every_setting_is_listed_with_its_default():
    assert TABLE.search(page())[0] == table(), f"rewrite the table with: python {__file__}"


def test_every_profile_and_profile_key_is_named():
    names = [*SHIPPED, *Profile.model_fields, *Category.model_fields]
    assert [name for name in names if f"`{name}`" not in page()] == []


def test_the_example_profile_loads(tmp_path):
    file = tmp_path / "example.toml"
    file.write_text(re.search(r"```toml\n(.*?)```", page(), re.DOTALL)[1], encoding="utf-8")
    profile = load_profile(str(file))
    assert profile.categories["booking"].cap == 3 and profile.categories["allergy"].safety


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(lambda _: table(), page()), encoding="utf-8")
