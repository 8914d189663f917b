# Runs offline: the model plays back this one reply.
model: {use: scripted, replies: ["Final Answer: Hello."]}
parser: my-plugin-shell-block  # parser
toolsets: [my-plugin-csv]  # toolset
env: my-plugin-git  # env
critics: [{use: my-plugin-answer-format, pattern: '.+\.'}]  # critic
history: {use: my-plugin-masking, keep: 2}  # history
trace_processors: [my-plugin-run-log]  # trace_processor
memory: my-plugin-answers  # memory
search: my-plugin-tabu  # search
branch_selector: my-plugin-random  # branch_selector
stop_criteria: [final-result, my-plugin-metric]  # stop_criteria
hooks: [my-plugin-calls]  # hook
checkpoint_store: my-plugin-pruning  # checkpoint_store
protocol: my-plugin-tagged  # protocol
