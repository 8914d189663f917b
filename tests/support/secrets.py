"""Keeps the secrets that a test registers from the tests after it."""

import pytest

from qitos.core import _known_secrets


@pytest.fixture
def own_secrets(monkeypatch):
    monkeypatch.setattr(_known_secrets, "_known", _known_secrets._known)
    yield
    _known_secrets.register_named_secret.cache_clear()
