"""Reads profiles: a shipped one by name, or a TOML file, laid over the default."""

import tomllib
from pathlib import Path
from typing import Any

from ebbing.memory import Profile
from ebbing.schemas import Invalid, Misconfigured, validate

SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(SHIPPED.get(name, Path(name)).read_text(encoding="utf-8-sig"))


def _overlay(base: Any, top: Any) -> Any:
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: _overlay(base.get(key), value) for key, value in top.items()}
    return top


def load_profile(name: str = "default") -> Profile:
    try:
        return validate(Profile, _overlay(_read("default"), _read(name)))
    except OSError:
        raise Misconfigured(f"profile {name!r} is not a file, nor one of {', '.join(SHIPPED)}") from None
    except (ValueError, Invalid) as error:
        raise Misconfigured(f"profile {name!r}: {error}") from None
