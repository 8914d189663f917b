"""Ships the plugin template, which lives beside this project, inside its sdist and its wheel."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

TEMPLATE = "plugins-template"


class TemplateHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # such an install reads the template where it is
            return
        in_sdist = Path(self.root, TEMPLATE)
        source = in_sdist if in_sdist.is_dir() else Path(self.root).parent / TEMPLATE
        if not source.is_dir():
            raise FileNotFoundError(f"{source} is missing. Build from a whole clone of QitOS.")
        target = TEMPLATE if self.target_name == "sdist" else f"qitos/cli/{TEMPLATE}"
        project = tomllib.loads((source / "pyproject.toml").read_text("utf-8"))
        for entry in project["tool"]["hatch"]["build"]["targets"]["sdist"]["include"]:
            build_data["force_include"][f"{source}{entry}"] = f"{target}{entry}"
