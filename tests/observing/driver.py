"""A user's script. Each scenario returns what its test needs to know, which is printed as JSON."""

import asyncio
import contextlib
import json
import sys
import uuid

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.langchain import LangChainTracer, wait_for_all_tracers
from langgraph.checkpoint.memory import InMemorySaver
from langsmith import Client, tracing_context

from amaze import record
from tests.observing.nodes import SECRET, graph_of, tracing_modules
from tests.observing.targets import CALLS, LOCAL_CALLS, calling


def spans(graph_id):
    def state(run_id):
        return {"text": SECRET, "run_id": f"{graph_id}-{run_id}"}

    async def asynchronously():
        from opentelemetry import trace

        await graph.ainvoke(state("async"))
        return [trace.get_current_span().is_recording() async for _ in graph.astream(state("read"))]

    graph = graph_of(graph_id, "here", "spanning")
    graph.invoke(state("sync"))
    leaked = asyncio.run(asynchronously())
    graph_of(graph_id, "nested").invoke(state("nested"))
    with contextlib.suppress(ValueError):
        graph_of(graph_id, "failing").invoke(state("failing"))
    thread = {"configurable": {"thread_id": "7"}}
    graph_of(graph_id, "asking", checkpointer=InMemorySaver()).invoke(state("asking"), thread)
    for name in ("miss", "hit"):
        graph_of(graph_id, "cached").invoke(state(name))
    recorded = record(calling(CALLS), graph_id="shop")
    recorded.invoke({"text": SECRET}, {"metadata": {"amaze_run_id": "kinds"}})
    CALLS["function"](SECRET)
    return {"leaked": any(leaked)}


def once(graph_id, node):
    return graph_of(graph_id, node).invoke({"text": "", "run_id": f"{graph_id}-once"})


def own_provider(graph_id):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    graph, provider, memory = graph_of(graph_id, "echo"), TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    trace.set_tracer_provider(provider)
    with trace.get_tracer("app").start_as_current_span("request") as request:
        graph.invoke({"text": ""})
    return {
        "trace": trace.format_trace_id(request.get_span_context().trace_id),
        "names": [span.name for span in memory.get_finished_spans()],
    }


def without_extra(graph_id):
    sys.modules["opentelemetry.instrumentation"] = None
    return [once(graph_id, "echo") for _ in range(2)]


def imports(graph_id):
    on_worker = once(graph_id, "imports")["text"].split()
    return on_worker + tracing_modules()


def smith(*graph_ids):
    traces = {}

    def run(name, graph, **config):
        traces[name] = str(run_id := uuid.uuid4())
        graph.invoke({"text": SECRET if "masked" in name else ""}, {"run_id": run_id, **config})

    masking = LangChainTracer(client=Client(hide_inputs=True, hide_outputs=True))
    guard = BaseCallbackHandler()
    guard.raise_error = guard.run_inline = True
    for node in ("chatting", "nested_model"):
        run(f"local {node}", graph_of("local", node, local=True))
    run("local kinds", calling(LOCAL_CALLS))
    run("remote kinds", calling(CALLS))
    for graph_id in graph_ids:
        with tracing_context(enabled=False):
            run(f"{graph_id} disabled", graph_of(graph_id, "chatting"))
        run(f"{graph_id} masked", graph_of(graph_id, "nested_model"), callbacks=[masking])
        run(f"{graph_id} guarded", graph_of(graph_id, "decorating"), callbacks=[guard])
        for node in ("chatting", "nested_model", "decorating"):
            run(f"{graph_id} {node}", graph_of(graph_id, node))
    masking.client.flush()
    wait_for_all_tracers()
    return traces


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
