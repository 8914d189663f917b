config: {model: scripted}
benchmark: tasks.jsonl
arms:
  wrong: {model.replies: ["Final Answer: 3"]}
  right: {model.replies: ["Final Answer: 2"]}
