# Pauses after a draft. Type any feedback, then answer y, or n to resume later with --thread.
version: "1.0"
graph:
  source_dir: human_in_loop
  state_schema: graphs.state.ReviewState
  state_fields:
    question: str
    draft: str
    feedback: str
    answer: str
  memory: {type: sqlite, db_path: .checkpoints/human_in_loop.db}
nodes:
  write:
    chains: [writer]
    output: draft
  publish:
    chains: [editor]
    output: answer
chains:
  writer:
    description: Write a first draft.
  editor:
    description: Give the final text of the draft, with any feedback applied.
edges:
  - {start: START, end: write}
  - {start: write, end: publish, interrupt_before: true}
  - {start: publish, end: END}
