"""Renders handlers.py, which registers the remote nodes, and the commands that start workers."""

import hashlib
import shlex

from amaze.protocol.names import queue_name
from amaze.spec.agent import Agent, Node
from amaze.spec.parse.config import ProjectFile
from amaze.spec.render.module import Module
from amaze.spec.render.text import literal, number


def remote_nodes(top: Agent) -> list[tuple[Agent, Node]]:
    return [
        (one, node) for one in top.all_agents() for node in one.nodes.values() if node.spec.remote
    ]


def queues(top: Agent) -> list[str]:
    return [queue_name(agent.graph_id, node.name) for agent, node in remote_nodes(top)]


def command(top: Agent, queue: str | None = None) -> str:
    # Naming handlers.py with -A makes it load .env before Celery chooses its broker.
    words = ["celery", "-A", f"{top.package}.handlers", "worker"]
    return shlex.join([*words, "-Q", queue] if queue else words)


def handlers(top: Agent, config: ProjectFile) -> Module:
    summary = f"Registers the remote nodes. In the project's root, run:\n\n{command(top)}"
    module = Module(f"{top.package}.handlers", top.package, summary)
    register = module.use("amaze", "remote_node")
    app = module.use("amaze.worker", "app")
    module.add(f"{module.runtime('serving', 'check_broker')}({app}, {literal(command(top))})")
    digests = {agent.folder: _digest(agent, config) for agent in top.all_agents()}
    lines = []
    for agent, node in remote_nodes(top):
        handler = module.use(*node.symbol, f"{agent.folder.name}_{node.symbol.name}")
        arguments = [literal(agent.graph_id), literal(node.name), *_options(node)]
        if node.spec.remote and node.spec.remote.cache_ttl:
            version = module.runtime("serving", "cache_version")
            arguments.append(f"version={version}({handler}, {literal(digests[agent.folder])})")
        lines.append(f"{register}({', '.join(arguments)})({handler})")
    module.add(*lines)
    return module


def _digest(agent: Agent, config: ProjectFile) -> str:
    """A hash of the specs for cache versions, as a handler's source shows no model or prompt."""
    files = [config, *(one.spec for one in agent.all_agents())]
    text = "".join(file.model_dump_json() for file in files)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _options(node: Node) -> list[str]:
    remote = node.spec.remote
    given = remote.model_dump(exclude={"timeout"}, exclude_none=True) if remote else {}
    return [
        f"{key}={literal(value) if isinstance(value, str) else number(value)}"
        for key, value in given.items()
    ]
