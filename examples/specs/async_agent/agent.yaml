# Two async nodes wait for their models at the same time.
version: "1.0"
graph:
  source_dir: async_agent
  state_type: pydantic
  state_schema: graphs.state.DebateState
  state_fields:
    question: str
    pros: str
    cons: str
    answer: str
nodes:
  support: {async_fn: true, chains: [advocate], output: pros}
  oppose: {async_fn: true, chains: [critic], output: cons}
  decide: {async_fn: true, chains: [judge], output: answer}
chains:
  advocate:
    description: Give the best argument for it.
  critic:
    description: Give the best argument against it.
  judge:
    description: Weigh the arguments and decide.
edges:
  - {start: START, end: support}
  - {start: START, end: oppose}
  - {start: [support, oppose], end: decide}
  - {start: decide, end: END}
