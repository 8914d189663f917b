# Do three worked examples help a small model use a tool, and does the call format matter?
#   qitos bench run examples/experiments/few_shot.yaml --output results/few-shot
config:
  model:
    use: openai-compatible
    model: smol
    base_url: ${OPENAI_BASE_URL}
    temperature: 0
    max_tokens: 64
  toolsets: [math]
  max_steps: 3
benchmark: arithmetic.csv
scorer: numeric
concurrency: 1
grid:
  protocol:
    text: react_text_v1
    native: native_tools_v1
  agent.examples:
    none: []
    three:
      - task: What is 6 times 7?
        steps: [{thought: I need to multiply 6 by 7., tool: multiply, args: {a: 6, b: 7}, result: 42}]
        answer: "42"
      - task: What is 120 plus 35?
        steps: [{thought: I need to add 120 and 35., tool: add, args: {a: 120, b: 35}, result: 155}]
        answer: "155"
      - task: What is 14 times 52?
        steps: [{thought: I need to multiply 14 by 52., tool: multiply, args: {a: 14, b: 52}, result: 728}]
        answer: "728"
