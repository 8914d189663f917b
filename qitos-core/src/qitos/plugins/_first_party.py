"""Which of our distributions provides a name, so that an error can say what to install."""

from __future__ import annotations

FIRST_PARTY = ("qitos-core", "qitos-kit", "qitos-models", "qitos-envs", "qitos-qita")

NAMES: dict[str, dict[str, str]] = {
    "qitos-envs": {
        "env": "container desktop docker gymnasium remote sandbox screenshot text-web tmux",
    },
    "qitos-kit": {
        "env": "repo",
        "parser": "json minimax native react terminus-json terminus-xml xml",
        "protocol": """json-decision-v1 minimax-tool-call-v1 native-tools-v1 react-text-v1
            terminus-json-v1 terminus-xml-v1 xml-decision-v1""",
        "toolset": """advanced-coding codebase coding computer-use editor epub math mcp
            notebook report security-audit shell submit-answer task terminal
            text-browser thinking web""",
        "critic": """judge lats loop-guard moa pass-through progress react-self-reflection
            reflexion self-refine self-reflection""",
        "history": "compact token-budget-summary window",
        "memory": "markdown-file summary vector window",
        "search": "dynamic-tree greedy",
        "hook": "claude-style",
        "embedder": "fastembed lexical",
        "agent": "lats magentic-one moa react reflexion self-refine terminus",
        "command": "demo",
    },
    "qitos-models": {
        "model": "anthropic auto azure gemini lmstudio ollama openai openai-compatible vllm",
        "family": """anthropic deepseek gemini gemma-4 generic glm gpt-oss kimi minimax
            openai qwen""",
        "embedder": "openai-compatible",
        "command": "doctor",
    },
    "qitos-qita": {
        "trace_processor": "mlflow otel wandb",
        "env": "tau-bench",
        "toolset": "bfcl",
        "benchmark": "bfcl file gaia gsm8k harbor huggingface humaneval swe-bench tau-bench",
        "scorer": """bfcl choice command contains exact gaia gsm8k harbor humaneval judge
            math numeric regex reward swe-bench tau-bench""",
        "executor": "processes ray threads",
        "command": "bench why",
    },
}


def provider_of(kind: str, name: str) -> str | None:
    for distribution, kinds in NAMES.items():
        if name in kinds.get(kind, "").split():
            return distribution
    return None
