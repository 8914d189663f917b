# Runs offline: the model plays back this one reply.
model: {use: scripted, replies: ["Final Answer: Hello."]}
parser: my-plugin-shell-block  # parser
toolsets: [my-plugin-csv]  # toolset
env: my-plugin-git  # env
critics: [{use: my-plugin-answer-format, pattern: '.+\.'}]  # critic
history: {use: my-plugin-masking, keep: 2}  # history
trace_processors: [my-plugin-run-log]  # trace_processor
