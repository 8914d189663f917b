# A QitOS agent. Every key is optional.
#   qitos check agent.yaml            finds mistakes, and calls no model
#   qitos run agent.yaml "TASK"       runs it, and writes a trace to ./runs
#   qitos plugins list                shows every name that you can use here
#   qitos plugins show KIND NAME      shows a component's options

agent:
  use: react
  system_prompt: You are a careful assistant. Read before you edit, and check your work.

# Without this key, the model comes from QITOS_MODEL, OPENAI_BASE_URL and OPENAI_API_KEY,
# which may be in a .env file beside this one.
# model:
#   use: openai-compatible
#   model: Qwen/Qwen3-8B
#   base_url: http://127.0.0.1:8000/v1
#   temperature: 0.2

# The family decides the reply format. It is usually found from the model's name.
# family: qwen

toolsets: [coding]

# Tools act on this machine, with your rights. `sandbox` and `container` confine them.
env: host
permissions:
  ask: [run_command]

max_steps: 20
# max_tokens: 200000

# history: {use: compact, max_tokens: 8000}
# critics: [loop-guard]
# snapshots: true    # lets `qitos fork` rewind the files too
