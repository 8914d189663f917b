import shutil

import pytest


def require_program(*names):
    """Skip unless each program is on PATH. In CI a skip is a failure."""
    for name in names:
        if shutil.which(name) is None:
            pytest.skip(f"needs the program {name}")
