"""Embeddings from a server's ``/embeddings`` route."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from qitos.models.address import Address, register_secrets
from qitos.models.failures import ServerError
from qitos.models.pool import endpoint_at
from qitos.models.retry import wait_for_turn, with_retries
from qitos.models.transport import check_positive, key_or, variable
from qitos.sdk import ConfigError, check_model_calls_allowed, clean_text, dumps


class OpenAICompatibleEmbedder:
    """Embeds texts on any OpenAI-compatible server.

    Args:
        model: The name sent to the server.
        api_key: Defaults to OPENAI_API_KEY.
        base_url: Defaults to OPENAI_BASE_URL.
        dimensions: The length of a vector, for a model that can shorten them.
        batch_size: The most texts in one request.
    """

    def __init__(
        self,
        model: str = "text-embedding-3-small",
        api_key: str | None = None,
        base_url: str | None = None,
        *,
        dimensions: int | None = None,
        batch_size: int = 64,
        timeout: float = 60,
        extra_headers: Mapping[str, str] | None = None,
        max_retries: int = 4,
        requests_per_minute: float | None = None,
    ) -> None:
        check_positive(batch_size=batch_size, timeout=timeout, dimensions=dimensions)
        check_positive(requests_per_minute=requests_per_minute)
        self.model = model
        self.dimensions = dimensions
        self.batch_size = batch_size
        self.timeout = timeout
        self.max_retries = max_retries
        self.requests_per_minute = requests_per_minute
        url, key = base_url or variable("OPENAI_BASE_URL"), key_or(api_key, "OPENAI_API_KEY")
        register_secrets(url, key, extra_headers or {})
        self._address = Address(url or "", key, tuple((extra_headers or {}).items()))

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text, in order."""
        starts = range(0, len(texts), self.batch_size)
        return [v for start in starts for v in self._embed(texts[start : start + self.batch_size])]

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        check_model_calls_allowed(self.model)
        if not self._address.base_url:
            raise ConfigError("The embedder has no server. Give base_url, or set OPENAI_BASE_URL.")
        inputs = [clean_text(text) or " " for text in texts]  # an empty one fails the whole batch
        shortened = {"dimensions": self.dimensions} if self.dimensions else {}
        body = dumps({"model": self.model, "input": inputs, **shortened}).encode()
        return with_retries(lambda: self._send(body, len(texts)), self.max_retries)

    def _send(self, body: bytes, count: int) -> list[list[float]]:
        wait_for_turn(self._address.base_url, self.requests_per_minute)
        with endpoint_at(self._address).request("/embeddings", [body], self.timeout) as reply:
            answer = reply.json()
        try:
            rows = sorted(answer["data"], key=lambda row: row.get("index") or 0)
            vectors = [[float(number) for number in row["embedding"]] for row in rows]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ServerError(f"{reply.url} did not send lists of numbers.") from error
        if len(vectors) != count:
            raise ServerError(f"{reply.url} sent {len(vectors)} vectors for {count} texts.")
        return vectors


class DashScopeEmbedder(OpenAICompatibleEmbedder):
    """Embeds texts at Alibaba's DashScope. The key defaults to DASHSCOPE_API_KEY."""

    def __init__(
        self,
        model: str = "text-embedding-v3",
        api_key: str | None = None,
        base_url: str | None = None,
        **options: Any,
    ) -> None:
        url = base_url or "https://dashscope.aliyuncs.com/compatible-mode/v1"
        options.setdefault("batch_size", 10)  # the most that it takes
        super().__init__(model, key_or(api_key, "DASHSCOPE_API_KEY"), url, **options)


class ZhipuEmbedder(OpenAICompatibleEmbedder):
    """Embeds texts at Zhipu AI. The key defaults to ZHIPUAI_API_KEY."""

    def __init__(
        self,
        model: str = "embedding-3",
        api_key: str | None = None,
        base_url: str | None = None,
        **options: Any,
    ) -> None:
        url = base_url or "https://open.bigmodel.cn/api/paas/v4"
        super().__init__(model, key_or(api_key, "ZHIPUAI_API_KEY"), url, **options)
