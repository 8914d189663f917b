import pytest


@pytest.fixture(autouse=True)
def _estimate_tokens(monkeypatch):
    """These tests count as the estimate does, whatever encodings the machine has cached."""
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
