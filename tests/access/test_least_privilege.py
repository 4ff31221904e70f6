import asyncio
import re

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from amaze import astart_run
from tests.acceptance.command import wait_for
from tests.access.commands import ASYNC_RESULT, ENABLE_EVENTS, EVENTS, STATUS, inspect
from tests.access.nodes import graph_of
from tests.access.servers import PASSWORD, QUOTED


async def test_documented_acl_is_enough_for_a_graph_and_the_tools(
    pytestconfig, serve, cleanup, start_worker, start, tmp_path
):
    page = (pytestconfig.rootpath / "docs/securing.md").read_text()
    rules = re.search(r"```acl\n(.*?)```", page, re.DOTALL)[1].replace("PASSWORD", PASSWORD)
    server = serve("user default off", "user root on >root ~* &* +@all")
    root = cleanup.enter_context(server.client(username="root", password="root"))
    root.execute_command("ACL", "SETUSER", *rules.split())
    root.acl_log_reset()

    url = f"redis://amaze:{QUOTED}@127.0.0.1:{server.port}/0"
    worker = start_worker(url, "tests.access.durable", env={"THREADS": str(tmp_path / "db")})
    commands = start(*STATUS), start(*inspect(worker, "ping")), start(*ASYNC_RESULT)

    # Flower does these two.
    start(*EVENTS)
    start(*ENABLE_EVENTS, "-d", worker.name).output()
    wait_for(lambda: root.pubsub_numpat() == 2 or root.acl_log())

    graph = graph_of("shout", "scarce", "cached")
    large = {"text": "hi" * 100_000}
    assert await graph.abatch([large] * 4) == [{"text": "HI" * 100_000 + "!?"}] * 4
    assert list(graph.stream(large, stream_mode="custom")) == ["shouting"]

    asking = graph_of("ask", checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    asking.invoke({}, thread)
    assert asking.invoke(Command(resume="this"), thread) == {"text": "this"}

    run = await astart_run("my_graph", {"text": "hi"}, stream_mode="custom")
    await (await astart_run("my_graph", {"text": "hi"}, thread)).acancel()
    assert [event.data async for event in run.astream()] == ["shouting"]
    assert await run.aresult() == {"text": "HI"}

    endless = graph_of("count").ainvoke({"gate": str(tmp_path / "never")})
    await asyncio.gather(asyncio.wait_for(endless, 0.5), return_exceptions=True)

    status, ping, result = (command.output() for command in commands)
    assert (worker.name in status, "pong" in ping, result) == (True, True, "value\n")
    assert worker.stop() == 0
    assert root.acl_log() == []
