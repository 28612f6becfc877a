import ast
import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.containers import KAFKA_IMAGE, WEAVIATE_IMAGE

ROOT = Path(__file__).parent.parent
LAYERS = ["ebbing", "streams", "agents", "stores", "models", "memory", "schemas"]


def imported_names(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names]
    return []


def forbidden_imports(source, path):
    """Imports that point up, climb out of the folder, or use a top-level name that the wheel lacks."""
    layer, depth = path.parts[0], len(path.parts) - 1
    allowed = tuple(f"ebbing.{name}." for name in LAYERS[LAYERS.index(layer) :])
    for node in ast.walk(ast.parse(source)):
        for name in imported_names(node):
            top = name.split(".")[0]
            upward = top == "ebbing" and layer != "ebbing" and not f"{name}.".startswith(allowed)
            if upward or top in [*LAYERS[1:], "harness"] or getattr(node, "level", 0) > depth:
                yield f"{path}:{node.lineno}: {name}"


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_only(layer):
    files = [*(ROOT / layer).rglob("*.py"), *(ROOT / layer).rglob("__init__.pyi")]
    assert files
    faults = [
        fault for file in files for fault in forbidden_imports(file.read_text(), file.relative_to(ROOT))
    ]
    assert faults == []


@pytest.mark.parametrize(
    ("source", "forbidden"),
    [
        ("from ebbing.schemas import Turn", False),
        ("from ebbing import memory", False),
        ("from .rows import Row", False),
        ("from ebbing.agents import Recall", True),
        ("from ebbing import Client", True),
        ("import ebbing", True),
        ("def late():\n    import ebbing.streams.topics", True),
        ("from ..agents import Recall", True),
        ("from schemas import Turn", True),
    ],
)
def test_the_import_check_tells_up_from_down(source, forbidden):
    assert any(forbidden_imports(source, Path("stores/sqlite.py"))) == forbidden


def test_constraints_pin_every_dependency_once():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[a-z0-9-]+==[\w.]+", line)] == []
    pins = dict(line.split("==") for line in lines)
    assert len(pins) == len(lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in [project["dependencies"], *project["optional-dependencies"].values()]:
        for wanted in map(Requirement, group):
            pin = pins.get(canonicalize_name(wanted.name))
            assert pin and pin in wanted.specifier, f"run `make constraints` for {wanted}"


def test_compose_runs_the_server_versions_that_are_tested():
    images = re.findall(r"image: (\S+)", (ROOT / "docker-compose.yml").read_text())
    assert images == [KAFKA_IMAGE, WEAVIATE_IMAGE]
