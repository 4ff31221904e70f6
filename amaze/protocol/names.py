"""How graphs and nodes are named, and the queues that their names form."""

from amaze.errors import ConfigurationError


def check_graph_id(graph_id: object) -> str:
    # The first dot ends the graph's part of a queue name, and -Q splits at commas.
    return _check("graph_id", graph_id, forbidden=".,")


def check_node_name(node_name: object) -> str:
    # LangGraph keeps the bar and the colon for its namespaces.
    return _check("node name", node_name, forbidden=",|:")


def queue_name(graph_id: str, node_name: str) -> str:
    return f"{check_graph_id(graph_id)}.{check_node_name(node_name)}"


def split_queue(queue: str) -> tuple[str, str]:
    graph_id, _, node_name = queue.partition(".")
    return graph_id, node_name


def _check(what: str, name: object, *, forbidden: str) -> str:
    if not isinstance(name, str) or not name:
        raise ConfigurationError(f"A {what} must be a string that is not empty, not {name!r}.")
    if name != name.strip():
        raise ConfigurationError(f"The {what} {name!r} starts or ends with a space. Remove it.")
    for character in name:
        if character in forbidden or not character.isprintable():
            raise ConfigurationError(
                f"The {what} {name!r} holds {character!r}, which cannot be part of a queue's "
                "name. Use an underscore or a hyphen instead."
            )
    return name
