# Needs no model server: each arm is a script that gives one fixed answer.
#   qitos bench run examples/experiments/offline.yaml --output results/offline
config:
  model: scripted
  toolsets: [math]
benchmark: arithmetic.csv
scorer: numeric
epochs: 2
arms:
  zero: {model.replies: ["Final Answer: 0"]}
  lucky: {model.replies: ["Final Answer: 6230"]}
