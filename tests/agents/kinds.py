"""Makes one target of each kind from a function, for what must work alike for all of them."""

from langchain_core.language_models import SimpleChatModel
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool
from langgraph.func import entrypoint, task

from amaze import remote
from tests.agents.harness import GRAPH_ID, one_node

KINDS = ("function", "tool", "task", "model", "runnable", "graph")


def each_kind(work, move=remote, **options):
    """For each kind, a function of a text and a config that has a worker return `work(text)`.

    The queues are those that `queue_of` names. `move` makes each proxy.
    """

    def proxy(kind, target):
        return move(target, graph_id=GRAPH_ID, name=f"{work.__name__}_{kind}", **options)

    def function(text: str) -> str:
        """Do the work."""
        return work(text)

    class Model(SimpleChatModel):
        _llm_type = property(lambda self: "simple")

        def _call(self, messages, *args, **kwargs):
            return work(messages[-1].text)

    a_task = proxy("task", task(function))
    model = proxy("model", Model())
    graph = proxy("graph", one_node(lambda state: {"value": work(state["value"])}))
    return {
        "function": RunnableLambda(proxy("function", function)).invoke,
        "tool": proxy("tool", StructuredTool.from_function(function)).invoke,
        "task": entrypoint()(lambda text: a_task(text).result()).invoke,
        "model": lambda text, config=None: model.invoke(text, config).text,
        "runnable": proxy("runnable", RunnableLambda(function)).invoke,
        "graph": lambda text, config=None: graph.invoke({"value": text}, config)["value"],
    }


def queue_of(work, kind):
    return f"{GRAPH_ID}.{work.__name__}_{kind}"
