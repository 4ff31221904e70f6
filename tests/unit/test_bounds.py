import tomllib
from pathlib import Path

from packaging.requirements import Requirement


def test_no_pyyaml_is_allowed_that_lacks_a_wheel_for_python_3_13():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (pyyaml,) = [r for r in map(Requirement, project["dependencies"]) if r.name == "pyyaml"]

    assert list(pyyaml.specifier.filter(["6.0", "6.0.1", "6.0.2"])) == ["6.0.2"]
