# Splits a request into tasks, works on all of them at once, and joins the results.
version: "1.0"
graph:
  source_dir: parallel_fanout
  state_schema: graphs.state.WorkState
  state_fields:
    question: str
    tasks: list[str]
    results: {type: "list[str]", reducer: add}
    answer: str
nodes:
  split:
    chains: [splitter]
  work:
    chains: [solver]
  join:
    chains: [summarizer]
chains:
  splitter:
    description: Split the request into independent tasks.
  solver:
    description: Do this one task.
  summarizer:
    description: Join the results into one answer.
edges:
  - {start: START, end: split}
  - {type: fan_out, start: split, target: work, field: tasks, key: task, end: join}
  - {start: join, end: END}
