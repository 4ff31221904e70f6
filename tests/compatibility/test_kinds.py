"""The release knows only nodes. A call of another kind must fail clearly, in either direction."""

import pytest

import amaze
from tests.compatibility import nodes
from tests.compatibility.scenarios import invoke


def test_released_worker_refuses_a_call_that_is_not_a_nodes(released):
    declared = amaze.remote(nodes.echo, graph_id=released.graph_id, serve=False)

    with pytest.raises(amaze.UnreadableMessage, match="Upgrade AmazeGraph on the worker"):
        declared({"value": 1})


def test_released_driver_is_refused_by_the_worker_of_a_function(released, cluster, tmp_path):
    (tmp_path / "as_function.py").write_text(
        "import amaze\namaze.remote(lambda state: state, graph_id='on_spare', name='echo')"
    )
    cluster.start_worker("as_function", cwd=tmp_path)

    with pytest.raises(AssertionError, match=r"UnreadableMessage.*as a node, but .* as a function"):
        released.driver.run(invoke, "on_spare", nodes.echo)
