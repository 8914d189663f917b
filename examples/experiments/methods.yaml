# Compares the five method templates with a plain ReAct agent, on the model that the environment names.
#   qitos bench run examples/experiments/methods.yaml --output results/methods
#   qitos bench compare results/methods
# No arm sees the expected answers: where a method needs a judge, it is the arm's own model.
config:
  toolsets: [math]
  max_tokens: 100000
benchmark: word_problems.csv
scorer: numeric
epochs: 2
arms:
  react: {agent: react}
  self-refine: {agent: {use: self-refine, evaluator: self}}
  reflexion: {agent: reflexion}
  lats: {agent: lats}
  moa: {agent: moa}
  magentic-one:
    agent: magentic-one
    team:
      members:
        calculator: {description: Adds and multiplies exactly., toolsets: [math]}
        checker: {description: Checks that a result answers the question that was asked.}
