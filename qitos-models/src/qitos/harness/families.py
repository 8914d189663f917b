"""The built-in family presets. A window here is a default: the server's own setting decides."""

from __future__ import annotations

from typing import Any

from qitos.harness.defaults import ROOM_TO_THINK, TIME_TO_THINK
from qitos.harness.preset import ContextPolicy, FamilyPreset, ToolPolicy

_TEXT_FALLBACKS = ("json_decision_v1", "react_text_v1")
_JSON_FIRST: dict[str, Any] = {
    "default_protocol": "json_decision_v1",
    "fallback_protocols": ("xml_decision_v1", "react_text_v1"),
    "tool_policy": ToolPolicy("api_parameter"),
}


def _thinks(limit: str = "max_tokens", **fields: Any) -> dict[str, Any]:
    """For models that think unless told not to, which takes tokens and minutes."""
    return {"request_defaults": {limit: ROOM_TO_THINK, **fields}, "timeout": TIME_TO_THINK}


def _window(tokens: int) -> dict[str, Any]:
    return {"context_policy": {"context_window_hint": tokens}}


def _advice(temperature: float | None) -> dict[str, Any]:
    """Starting points for an agent task. ``max_tokens`` is for the whole run."""
    return {
        "recommended_max_steps": 30,
        "recommended_max_tokens": 500_000,
        "recommended_retry_budget": 3,
        "recommended_temperature": temperature,
    }


GENERIC = FamilyPreset(
    "generic",
    "Any other model",
    fallback_protocols=("react_text_v1",),
    notes="Neutral defaults, for a model of no known family.",
)

QWEN = FamilyPreset(
    "qwen",
    "Qwen",
    ("qwen", "qwq"),
    context_policy=ContextPolicy(131_072),
    notes="With thinking on, the maker advises temperature 0.6, top_p 0.95 and top_k 20.",
    recommended_models=("Qwen/Qwen3-8B", "Qwen/Qwen3-Coder-30B-A3B-Instruct"),
    variants={
        r"qwen3[-:][\d.]+b": {"timeout": TIME_TO_THINK, **_window(32_768)},
        r"2507|qwen3-coder": _window(262_144),
        r"thinking|qwq|qwen3\.\d|qwen[4-9]": _thinks(),
    },
    **_JSON_FIRST,
    **_advice(0.7),
)

KIMI = FamilyPreset(
    "kimi",
    "Kimi",
    ("kimi", "moonshot"),
    context_policy=ContextPolicy(131_072),
    notes="Hosted K2.5 and later fix the temperature, and want reasoning on every past call.",
    recommended_models=("kimi-k2.5", "moonshotai/Kimi-K2-Instruct"),
    variants={
        r"thinking|k2[.p]\d|k[3-9]": {
            **_thinks(temperature=None),
            "reasoning": "required",
            **_window(262_144),
        }
    },
    **_JSON_FIRST,
    **_advice(0.6),
)

MINIMAX = FamilyPreset(
    "minimax",
    "MiniMax",
    ("minimax",),
    default_protocol="minimax_tool_call_v1",
    fallback_protocols=("json_decision_v1", "xml_decision_v1"),
    tool_policy=ToolPolicy("api_parameter"),
    context_policy=ContextPolicy(196_608),
    notes="Thinking stays in the history unchanged. The maker advises top_p 0.95 and top_k 40.",
    recommended_models=("MiniMax-M2",),
    structured_output=None,
    **_thinks(),
    **_advice(1.0),
)

GPT_OSS = FamilyPreset(
    "gpt-oss",
    "gpt-oss",
    ("gpt-oss", "gptoss"),
    context_policy=ContextPolicy(131_072),
    notes="It mistakes tools named python or bash for its built-in ones, so they get aliases.",
    recommended_models=("openai/gpt-oss-120b", "openai/gpt-oss-20b"),
    reasoning="until_answer",
    reserved_tool_names=("python", "bash"),
    **_thinks(),
    **_JSON_FIRST,
    **_advice(1.0),
)

GEMMA_4 = FamilyPreset(
    "gemma-4",
    "Gemma 4",
    ("gemma-4", "gemma4"),
    context_policy=ContextPolicy(131_072),
    notes="Thoughts go back within one turn only. Usual sampling: top_p 0.95 and top_k 64.",
    recommended_models=("google/gemma-4-31B-it", "google/gemma-4-E4B-it"),
    reasoning="until_user",
    variants={r"26b|31b": _window(262_144)},
    **_JSON_FIRST,
    **_advice(1.0),
)

OPENAI = FamilyPreset(
    "openai",
    "OpenAI",
    ("gpt-3", "gpt-4", "gpt-5", "gpt-6", "chatgpt", "^o1", "^o3", "^o4"),
    adapter_kind="openai",
    fallback_protocols=_TEXT_FALLBACKS,
    notes='From gpt-5.4, tools together with reasoning need api_mode="responses".',
    recommended_models=("gpt-6-sol", "gpt-6-luna"),
    structured_output="with_tools",
    seller="openai",
    variants={
        r"^o\d|gpt-[5-9]": _thinks("max_completion_tokens", temperature=None),
        r"gpt-3|gpt-4(?:$|-)": {"structured_output": None},
    },
    **_advice(None),
)

ANTHROPIC = FamilyPreset(
    "anthropic",
    "Anthropic Claude",
    ("claude", "anthropic"),
    fallback_protocols=_TEXT_FALLBACKS,
    notes="The anthropic backend keeps its thinking and caching. A compatible endpoint does not.",
    recommended_models=("claude-sonnet-5-6", "claude-opus-5-6"),
    structured_output=None,  # the compatible endpoint ignores response_format
    seller="anthropic",
    variants={r"^(?!.*claude-(?:2|3-[^7]))": _thinks()},
    **_advice(None),
)

GEMINI = FamilyPreset(
    "gemini",
    "Google Gemini",
    ("gemini",),
    fallback_protocols=_TEXT_FALLBACKS,
    notes="The gemini backend speaks its own API. Calls on a compatible one may have no id.",
    recommended_models=("gemini-3.8-flash", "gemini-3.1-pro-preview"),
    seller="google",
    variants={
        r"^(?!.*gemini-(?:1|2\.0))": _thinks(),
        r"^(?!.*gemini-[12])": {"structured_output": "with_tools"},
    },
    **_advice(None),
)

DEEPSEEK = FamilyPreset(
    "deepseek",
    "DeepSeek",
    ("deepseek",),
    fallback_protocols=_TEXT_FALLBACKS,
    notes="In thinking mode, past replies must carry their reasoning.",
    recommended_models=("deepseek-chat", "deepseek-reasoner"),
    structured_output=None,
    variants={
        r"reasoner|v[4-9]|flash|pro\b": {"reasoning": "required", **_thinks()},
        r"r1": _thinks(),
        r"^deepseek-(?:chat|reasoner)$": {"seller": "deepseek"},
    },
    **_advice(None),
)

GLM = FamilyPreset(
    "glm",
    "GLM",
    ("glm", "chatglm"),
    fallback_protocols=_TEXT_FALLBACKS,
    notes="Through the maker's OpenAI-compatible endpoint.",
    structured_output=None,
    variants={r"glm-?(?:4[.p][5-9]|[5-9]|z1)": _thinks()},
    **_advice(None),
)
