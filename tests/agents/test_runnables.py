"""Sub-agents and other Runnables, also in deepagents."""

import pytest
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_stream_writer
from langgraph.errors import GraphDrained
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import RunControl
from langgraph.types import Command, interrupt

import amaze
from tests.agents.harness import THREAD, Box, Obedient, answer_all, asking, proxy_of, served
from tests.parity import marks
from tests.parity.harness import collect


def chain_of(*nodes, state=Box, **options):
    builder = StateGraph(state).add_sequence([(f"step{n}", node) for n, node in enumerate(nodes)])
    return builder.set_entry_point("step0").compile(**options)


class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager, k=1):
        return [Document(query, id=str(number)) for number in range(k)]


def think(state):
    get_stream_writer()("thinking")
    marks.add("thought")
    return {"value": Obedient().invoke(state["value"]).text}


def confirm(state):
    return {"value": [state["value"], interrupt(state["value"])]}


def read_config(state):
    config = get_config()
    return {
        "value": [config["tags"], config.get("recursion_limit"), config["metadata"].get("team")]
    }


shelf = served(Shelf(), name="shelf")
pipeline = served(RunnableLambda(str.upper) | Obedient(), name="pipeline")
researcher = served(chain_of(think, confirm, name="researcher"))
keeper = served(chain_of(think, confirm, name="keeper", checkpointer=InMemorySaver()))
configured = served(chain_of(read_config, name="configured").with_config(tags=["own"]))


def test_runnable_answers_streams_and_reports_as_it_does_locally(sides):
    for side in sides:
        side.compare(side(shelf).invoke("bees", k=2))
        side.batch(side(shelf), ["ants", "bees"])
        side.stream(side(pipeline), "one two")
        side.compare(side(shelf).get_input_jsonschema())
        for runnable in (shelf, pipeline):
            events = side.call(collect, side(runnable).astream_events("one two", {"tags": ["a"]}))
            # The chunks of a chain and of its last step have no fixed order among them.
            events.sort(key=lambda event: event["name"])


def test_subgraph_as_a_node_streams_interrupts_and_saves_as_it_does_locally(sides):
    modes = ["updates", "custom", "messages"]
    for side in sides:
        graph = chain_of(side(researcher), checkpointer=InMemorySaver())
        graph.invoke({"value": "one two"}, {"configurable": {"thread_id": "quiet"}})
        chunks = side.stream(graph, {"value": "one two"}, THREAD, stream_mode=modes, subgraphs=True)
        chunks[:] = [chunk for chunk in chunks if "__interrupt__" not in chunk[2]]
        side.compare(graph.get_state(THREAD, subgraphs=True).tasks[0].state.values)
        side.stream(graph, Command(resume="yes"), THREAD, stream_mode=modes, subgraphs=True)
        side.compare([marks.count("thought"), len(list(graph.checkpointer.list(None)))])
        side.compare(graph.get_graph(xray=True).draw_mermaid())


def test_two_subagents_in_one_node_each_resume_their_own_run(sides):
    for side in sides:
        subagent = side(researcher)

        def node(state, sub=subagent):
            return {"value": [sub.invoke({"value": text})["value"] for text in "ab"]}

        graph = chain_of(node, checkpointer=InMemorySaver())
        for input in ({"value": 0}, Command(resume="A")):
            graph.invoke(input, THREAD)
        result = side.invoke(graph, Command(resume="B"), THREAD)
        assert (result["value"], marks.count("thought")) == ([["a", "A"], ["b", "B"]], 2)


def test_graph_with_its_own_checkpointer_keeps_its_threads_on_the_worker(sides, request):
    for side in sides:
        graph, thread = side(keeper), {"configurable": {"thread_id": f"{id(side)}{request.node}"}}
        graph.invoke({"value": "one"}, config=thread)
        graph.update_state(thread, {"value": "two"})
        side.compare([each.values for each in graph.get_state_history(thread)])
        side.compare(graph.get_state(thread).next)
        graph.invoke(None, thread)
        assert side.invoke(graph, Command(resume="yes"), thread) == {"value": ["two", "yes"]}


def test_graph_merges_configs_as_it_does_locally(sides):
    for side in sides:
        side.invoke(side(configured), {"value": 0})
        changed = side(configured).with_config(tags=["added"], metadata={"team": "red"})
        side.invoke(changed, {"value": 0}, {"recursion_limit": 7})


def count_down(state):
    return countdown.invoke({"value": state["value"] - 1}) if state["value"] else None


countdown = amaze.remote(
    chain_of(count_down, name="countdown"), graph_id="agents", max_concurrency=1
)


def test_graph_that_invokes_its_own_proxy_needs_no_second_slot(worker):
    assert countdown.invoke({"value": 3}) == {"value": 0}
    assert marks.count("calls on the worker") == 1


def test_graph_drains_when_its_control_asks(sides):
    for side in sides:
        control = RunControl()
        control.request_drain("deploy")
        error = side.fails(side(configured), {"value": 0}, control=control)
        assert isinstance(error, GraphDrained)


def test_method_that_a_proxy_lacks_gets_an_error_that_names_the_fix():
    bound = amaze.remote(Obedient().bind(stop=["."]), graph_id="agents", serve=False)

    with pytest.raises(AttributeError, match=r"no bind_tools.*give remote\(\) the model"):
        bound.bind_tools([])


def test_checkpointer_that_is_given_to_a_proxy_is_refused():
    graph = proxy_of(researcher).copy({"checkpointer": InMemorySaver()})

    with pytest.raises(amaze.ConfigurationError, match=r"before remote\(\)"):
        graph.invoke({"value": ""}, THREAD)


class Files(MessagesState):
    files: dict


def write_report(state):
    notes = state["files"]["/notes.txt"]
    return {"files": {"/report.txt": notes}, "messages": [("ai", "Written")]}


writer = served(chain_of(write_report, state=Files, name="writer"))


@served
@tool
def count_files(runtime: ToolRuntime) -> int:
    """Count the files."""
    return len(runtime.state["files"])


def test_deep_agent_shares_its_files_with_a_remote_subagent_and_tool(sides):
    from deepagents import create_deep_agent  # It is slow to import, and the worker needs none.

    calls = [
        ("write_file", {"file_path": "/notes.txt", "content": "bees"}),
        ("task", {"subagent_type": "writer", "description": "Write it up"}),
        ("count_files", {}),
    ]
    for side in sides:
        subagents = [{"name": "writer", "description": "Writes", "runnable": side(writer)}]
        graph = create_deep_agent(
            Obedient(), [side(count_files)], subagents=subagents, checkpointer=InMemorySaver()
        )
        for call in calls:
            result = side.invoke(graph, asking(call), THREAD)
            side.results[-1] = [each.text for each in result["messages"]]
        assert result["files"]["/report.txt"]["content"] == "bees"
        assert result["messages"][-1].text == "2"


def ask_back(state):
    return {"messages": [("ai", interrupt(state["messages"][-1].text))]}


asker = served(chain_of(ask_back, state=MessagesState, name="asker"))


def test_parallel_subagents_of_a_deep_agent_each_get_their_own_answer(sides):
    from deepagents import create_deep_agent

    calls = [("task", {"subagent_type": "asker", "description": text}) for text in "ab"]
    for side in sides:
        subagents = [{"name": "asker", "description": "Asks", "runnable": side(asker)}]
        graph = create_deep_agent(Obedient(), subagents=subagents, checkpointer=InMemorySaver())
        _, result = answer_all(side, graph, asking(*calls))
        assert [each.text for each in result["messages"][2:4]] == ["A", "B"]
