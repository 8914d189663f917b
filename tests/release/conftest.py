import functools
import shutil

import pytest
from release import corpus


@pytest.fixture(scope="session")
def _unpacked(tmp_path_factory):
    return functools.cache(lambda group: corpus.unpack(group, tmp_path_factory.mktemp(group)))


@pytest.fixture
def recorded(_unpacked, tmp_path):
    """Copies a folder of the corpus, such as ``untouched/math/whole``, into the current one."""

    def copy(path):
        group, _, rest = path.partition("/")
        shutil.copytree(_unpacked(group) / rest, tmp_path, symlinks=True, dirs_exist_ok=True)

    return copy
