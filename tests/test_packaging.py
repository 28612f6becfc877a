import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.containers import KAFKA_IMAGE, WEAVIATE_IMAGE

ROOT = Path(__file__).parent.parent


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
