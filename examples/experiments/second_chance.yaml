# Does a small model do better with more steps, or with a critic that points out a failed call?
#   qitos bench run examples/experiments/second_chance.yaml --output results/second-chance
config:
  model:
    use: openai-compatible
    model: smol
    base_url: ${OPENAI_BASE_URL}
    temperature: 0.7
    max_tokens: 64
    seed: 1
  protocol: react_text_v1
  toolsets: [math]
  agent:
    use: react
    examples:
      - task: What is 6 times 7?
        steps: [{thought: I need to multiply 6 by 7., tool: multiply, args: {a: 6, b: 7}, result: 42}]
        answer: "42"
benchmark: arithmetic.csv
scorer: numeric
concurrency: 1
share_replies: true
arms:
  short: {max_steps: 2}
  long: {max_steps: 4}
  critic: {max_steps: 4, critics: [self-reflection]}
