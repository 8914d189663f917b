"""The host, with a text browser."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from qitos.envs.text_web.browser import TextBrowser
from qitos.envs.text_web.services import Services
from qitos.sdk import (
    Action,
    AddressRules,
    BrowserOps,
    ConfigError,
    EnvObservation,
    EnvStepResult,
    Fetcher,
    FunctionTool,
    HostEnv,
    ToolError,
)

if TYPE_CHECKING:
    from qitos.sdk import Task

MAX_DOWNLOAD_BYTES = 30_000_000


class TextWebEnv(HostEnv):
    """Offers ``browser`` ops, also called ``web``, besides the host's ``file`` and ``process``.

    Args:
        timeout: Seconds for loading one page or search.
        page_window_lines: How many lines are shown at a time.
        search_url: A SearXNG server with its JSON format on. Without it, the `ddgs` extra searches.
        archive_url: A Wayback availability API. By default, the Internet Archive's.
        allowed_hosts: The only hosts whose pages may be opened: `host`, `host:port` or `*.domain`.
        block_private: Refuse pages at loopback and private addresses too.
    """

    def __init__(
        self,
        workspace_root: str = ".",
        timeout: float = 40,
        page_window_lines: int = 40,
        search_url: str | None = None,
        archive_url: str | None = None,
        allowed_hosts: Sequence[str] | None = None,
        block_private: bool = False,
    ) -> None:
        if page_window_lines < 1:
            raise ConfigError(f"page_window_lines must be at least 1, not {page_window_lines}.")
        super().__init__(workspace_root)
        rules = AddressRules(allowed_hosts, block_private)
        fetcher = Fetcher(rules, timeout=timeout, max_bytes=MAX_DOWNLOAD_BYTES)
        services = Services(fetcher, search_url, archive_url)
        self._browser = TextBrowser(fetcher, services, page_window_lines)

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        self._browser.restore({})
        return super().reset(task, workspace, **kwargs)

    def get_ops(self, group: str) -> Any:
        return self._browser if group in ("browser", "web") else super().get_ops(group)

    def observe(self, state: Any = None) -> EnvObservation:
        """Only where the browser is: the tools' results have already shown the text."""
        url = self._browser.snapshot()["url"]
        return EnvObservation({"open_page": url} if url else {})

    def step(self, action: Action, state: Any = None) -> EnvStepResult:
        """Take the text-browser tools' calls as actions, for an agent without those tools."""
        if action.name not in BrowserOps.__abstractmethods__:
            return super().step(action, state)
        try:
            shown = FunctionTool(getattr(self._browser, action.name)).run(**action.args)
        except ToolError as error:
            return EnvStepResult(self.observe(), error=str(error))
        return EnvStepResult(EnvObservation(shown))

    def snapshot(self) -> dict[str, Any]:
        return self._browser.snapshot()

    def restore(self, snapshot: Any) -> None:
        self._browser.restore(snapshot)
