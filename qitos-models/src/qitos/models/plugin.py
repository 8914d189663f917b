"""Registers the transports, the family presets and ``qitos doctor``."""

from qitos.sdk import Register, hookimpl


@hookimpl
def qitos_register_models(register: Register) -> None:
    for name, target, summary in (
        ("auto", "factory:from_env", "The model that the environment variables describe."),
        ("openai-compatible", "compatible:OpenAICompatibleModel", "Any OpenAI-compatible server."),
        ("openai", "providers:OpenAIModel", "OpenAI's own API."),
        ("anthropic", "native:AnthropicModel", "Claude, on Anthropic's Messages API."),
        ("gemini", "native:GeminiModel", "Gemini, on Google's generateContent API."),
        ("azure", "providers:AzureOpenAIModel", "A deployment on Azure OpenAI."),
        ("ollama", "providers:OllamaModel", "Ollama, by default on this machine."),
        ("lmstudio", "providers:LMStudioModel", "LM Studio, by default on this machine."),
        ("vllm", "providers:VLLMModel", "vLLM, by default on this machine."),
    ):
        register(name, f"qitos.models.{target}", summary)


@hookimpl
def qitos_register_families(register: Register) -> None:
    for name, summary in (
        ("qwen", "Qwen3 and Qwen3-Coder."),
        ("kimi", "Moonshot's Kimi K2 and later."),
        ("minimax", "MiniMax M2 and later, in their own call markup."),
        ("gpt-oss", "OpenAI's open-weight models."),
        ("gemma-4", "Google's Gemma 4."),
        ("openai", "GPT and the o-series."),
        ("anthropic", "Anthropic's Claude."),
        ("gemini", "Google's Gemini."),
        ("deepseek", "DeepSeek, with or without thinking."),
        ("glm", "GLM, through its OpenAI-compatible endpoint."),
        ("generic", "Neutral defaults, for a model of no known family."),
    ):
        register(name, f"qitos.harness.families:{name.upper().replace('-', '_')}", summary)


@hookimpl
def qitos_register_embedders(register: Register) -> None:
    register(
        "openai-compatible",
        "qitos.models.embedder:OpenAICompatibleEmbedder",
        "The /embeddings route of any OpenAI-compatible server.",
    )


@hookimpl
def qitos_register_commands(register: Register) -> None:
    register("doctor", "qitos.models.doctor:doctor", "Check the installation and the model server.")
