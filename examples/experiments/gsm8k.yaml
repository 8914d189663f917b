# SmolLM2-1.7B-Instruct on the first 200 tasks of GSM8K, with five worked examples.
# GSM8K_DIR holds the authors' files, and OPENAI_BASE_URL is a server that has the model.
# On Ollama, give the model repeat_penalty 1.0 in its Modelfile.
#   qitos bench run examples/experiments/gsm8k.yaml --output results/gsm8k
config:
  model:
    use: openai-compatible
    model: smollm2-1.7b
    base_url: ${OPENAI_BASE_URL}
    temperature: 0
    max_tokens: 320
    extra_body: {stop: ["Question:"]}
    timeout: 3600
  agent: {use: react, system_prompt: You are a helpful assistant.}
  protocol: native_tools_v1 # with no tools, the whole reply is the answer
  max_steps: 1
benchmark:
  use: gsm8k
  path: ${GSM8K_DIR}/test.jsonl
  examples: ${GSM8K_DIR}/train.jsonl
  shots: 5
limit: 200
concurrency: 1
