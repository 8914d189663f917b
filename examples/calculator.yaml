# Three worked examples are enough to make even a 135M model use its tools.
#   qitos run examples/calculator.yaml "What is 17 times 23?"
agent:
  use: react
  system_prompt: Use a tool to work out the answer.
  examples:
    - task: What is 12 times 31?
      steps: [{thought: I should use multiply., tool: multiply, args: {a: 12, b: 31}, result: 372}]
      answer: 372
    - task: What is 250 plus 47?
      steps: [{thought: I should use add., tool: add, args: {a: 250, b: 47}, result: 297}]
      answer: 297
    - task: Multiply 64 by 9.
      steps: [{thought: I should use multiply., tool: multiply, args: {a: 64, b: 9}, result: 576}]
      answer: 576
model:
  use: openai-compatible
  model: ${QITOS_MODEL:-smol}
  base_url: ${OPENAI_BASE_URL}
  temperature: 0
  max_tokens: 80
protocol: react_text_v1
toolsets: [math]
max_steps: 4
