import json

import jsonschema
import pytest
import yaml

from amaze.spec.parse import json_schemas
from tests.spec.workspace import EXAMPLES, REPOSITORY

CLEAN = """\
version: "1.0"
nodes:
  grüße: {description: "Sagt 你好"}
"""


def test_all_problems_of_all_files_come_at_once_with_lines_and_suggestions(workspace):
    workspace.write("sub.yaml", "nodes:\n  a: {async_fn: maybe}\n")
    spec = """\
        graph:
          state_fields: {tasks: "lst[str]"}
          shared_fields: [task]
        nodes:
          plan: {chains: [planer], descripton: Plans.}
          sub: {graphRef: sub.yaml}
          island:
          plan:
        chains:
          planner: {tools: [serch]}
        tools: {search: }
        edges:
          - {start: START, end: paln}
          - {start: plan, to: sub}
        """
    assert workspace.problems(spec) == [
        "agent.yaml:2: field 'tasks': unknown type 'lst'. Did you mean 'list'?",
        "agent.yaml:3: shared_fields names the unknown field 'task'. Did you mean 'tasks'?",
        "agent.yaml:5: unknown chain 'planer'. Did you mean 'planner'?",
        "agent.yaml:5: unknown key 'descripton' in nodes.plan. Did you mean 'description'?",
        "agent.yaml:7: node 'island' is unreachable from START. Add an edge, or remove it.",
        "agent.yaml:8: duplicate key 'plan', first on line 5. Keep only one.",
        "agent.yaml:10: unknown tool 'serch'. Did you mean 'search'?",
        "agent.yaml:13: unknown node 'paln'. Did you mean 'plan'?",
        "sub.yaml:2: nodes.a.async_fn is 'maybe'. Make it true or false.",
    ]


def test_misspelt_file_name_gets_a_suggestion(workspace):
    workspace.write("specs/agent.yaml", CLEAN)
    assert "Did you mean 'agent.yaml'?" in workspace.amaze("validate", "specs/agnt.yml").stderr


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
ONE = "nodes: {a: }\n"
REFUSED = {
    "has no nodes": "",
    "Make it a mapping": "- a list",
    "invalid YAML": "nodes:\n\ta: 1",
    "Save as UTF-8": b"nodes: {caf\xe9: }",
    "over 2 MiB": "#" * 3_000_000,
    "over 32 levels": "a: " + "[" * 5000,
    "over 200,000 values": BOMB,
    "has no anchor": "a: &a [*a]",
    "YAML tag": "a: !!python/name:len ''",
    "reads version": ONE + "version: 2",
    "closes a cycle: agent.yaml -> agent.yaml": "nodes: {a: {graphRef: agent.yaml}}",
    "graphRef '../a.yaml' leaves": "nodes: {a: {graphRef: ../a.yaml}}",
    "source_dir '../out' is no folder inside": ONE + "graph: {source_dir: ../out}",
    "db_path '../a.db' leaves": ONE + "graph: {memory: {type: sqlite, db_path: ../a.db}}",
    "'../../x' is no module": "nodes: {a: {module: ../../x}}",
    "prompt '../p' lies outside": ONE + "chains: {c: {prompt: ../p}}",
    "the compiler writes graphs.state": "nodes: {a: {module: graphs.state}}",
    "would hide a module": ONE + "graph: {source_dir: json}",
    "'print(1)' is no type": ONE + "graph: {state_fields: {a: print(1)}}",
    "is no Python name": "nodes: {a: {function: 'f; print(1)'}}",
    "unknown reducer": ONE + "graph: {state_fields: {a: {type: int, reducer: print(1)}}}",
    "invalid prompt": ONE + "chains: {c: {prompt: 'Say {{ it'}}",
    "Did you mean 'timeout'": "nodes: {a: {remote: {timout: 1}}}",
    "rate_limit is 'fast'": "nodes: {a: {remote: {rate_limit: fast}}}",
    "Did you mean 'fan_out'": ONE + "edges: [{type: fanout, start: a}]",
    "needs 'target'": ONE + "edges: [{type: fan_out, start: a, field: f}]",
    "command needs `source: mcp`": ONE + "tools: {t: {command: a}}",
    "a command or a server_url": ONE
    + "tools: {t: {source: mcp, command: a, server_url: http://a}}",
    "has no 'start'": ONE + "edges: [{end: a}]",
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_spec_gets_one_message_that_names_the_cause(workspace, message):
    (line,) = workspace.problems(REFUSED[message])
    assert line.startswith("agent.yaml:")
    assert message in line


@pytest.mark.parametrize(
    "edge",
    [
        "{start: START, end: boss}",
        "{type: supervisor_route, start: boss}",
        "{type: conditional, start: boss, mappings: {a: a, FINISH: END}}",
    ],
)
def test_supervisor_may_list_finish_beside_a_node_whatever_edge_leaves_it(workspace, edge):
    spec = f"nodes: {{boss: {{type: supervisor, routes_to: [a, FINISH]}}, a: }}\nedges: [{edge}]"
    workspace.compile(spec)
    assert "needs 'routes_to'" in "".join(workspace.problems(spec.replace("[a, ", "[")))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace('"1.0"', "1.0"),
        CLEAN.replace('{description: "Sagt 你好"}', '{<<: {description: "Sagt 你好"}}'),
    ],
    ids=["BOM", "UTF-16", "CRLF", "unquoted version", "merge key"],
)
def test_file_saved_another_way_compiles_like_a_clean_one(workspace, saved):
    workspace.compile(CLEAN)
    assert "up to date" in workspace.compile(saved).stdout


@pytest.mark.parametrize(
    ("name", "text"), json_schemas.schemas().items(), ids=json_schemas.schemas()
)
def test_published_schema_is_that_of_the_models(name, text):
    assert (REPOSITORY / "docs/schemas" / name).read_text() == text


def test_schema_accepts_the_examples_and_refuses_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(
        json.loads(json_schemas.schemas()["agent.schema.json"])
    )
    specs = [yaml.safe_load(path.read_text()) for path in EXAMPLES.rglob("*.yaml")]
    specs.append({"version": 1.0, "nodes": {"a": None, "b": {"remote": True}}})
    assert all(map(validator.is_valid, specs))
    assert not validator.is_valid({"nodes": {"a": {"remot": True}}})


@pytest.mark.parametrize(
    ("spec", "line", "advice"),
    [
        ("nodes:\n  a:\n    async_fn: true\n      defer: true", 4, "indented too far"),
        ("nodes:\n  a:\n    chains: []\n      defer: true", 4, "indentation fits no line"),
        ("nodes:\n    a:\n  b:", 3, "indentation fits no line"),
        ("```yaml\nnodes:\n  a:\n```", 1, "Markdown fence"),
        ("nodes:\n\xa0\xa0a:", 2, "no-break space"),
        ("nodes:\n  a:\n    async_fn:\xa0true\n    defer: true", 3, "no-break space"),
        ("nodes:\n  a:\n    defer:\xa0true", 2, "no-break space"),
        ("nodes:\n\ta:", 2, "not tabs"),
        ("nodes:\n  a:\n    description: Do this: that", 3, "Put quotes"),
        ("nodes:\n  a:\n  b\n  c:", 3, "`key: value`"),
        ('nodes:\n  a:\n    module: "C:\\code"', 3, "single quotes"),
    ],
)
def test_syntax_error_gets_the_advice_for_its_cause(workspace, spec, line, advice):
    (problem,) = workspace.problems(spec.encode())
    assert problem.startswith(f"agent.yaml:{line}:")
    assert advice in problem
    assert ("tabs" in problem) == ("\t" in spec)


@pytest.mark.parametrize(
    ("spec", "note"),
    [
        ("nodes: {retrieve: }\nretriever: {topk: 9}", "no effect. Did you mean 'top_k'?"),
        (ONE + "retriever: {top_k: 9}", "no node uses this block"),
        (ONE + "graph: {memory: {db_path: a.db}}", "db_path has no effect"),
        ("nodes: {a: {routes_to: [a]}}", "routes_to has no effect"),
        (ONE + "edges: [{type: conditional, start: a, end: a, mappings: {k: END}}]", "List 'a'"),
    ],
)
def test_key_without_effect_gets_a_note(workspace, spec, note):
    assert note in workspace.notes(spec)
