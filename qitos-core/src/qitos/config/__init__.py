"""An agent put together by name, from a YAML, TOML or JSON file."""

from qitos.config._config import Config, load_config
from qitos.config._documents import read_document

__all__ = ["Config", "load_config", "read_document"]
