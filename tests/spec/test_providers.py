import importlib
import json
import os
import sys

import pytest

pytestmark = pytest.mark.slow

TEAM = """
graph: {state_fields: {messages: "List[BaseMessage]", next: str}}
nodes:
  boss: {type: supervisor, provider: PROVIDER, llm: big, routes_to: [idle, work]}
  idle:
  work: {chains: [worker]}
chains:
  worker: {provider: PROVIDER, llm: small, temperature: 0.25, prompt: work, tools: [search]}
tools:
  search: {description: Searches the web.}
edges:
  - {start: START, end: boss}
  - {type: supervisor_route, start: boss, end: END}
  - {type: tool_loop, start: work}
"""
PATHS = {
    "openai": "/v1/chat/completions",
    "anthropic": "/v1/messages",
    "groq": "/openai/v1/chat/completions",
    "ollama": "/api/chat",
}


@pytest.mark.parametrize("provider", PATHS)
def test_provider_gets_the_model_prompt_tools_and_routes(workspace, api, provider):
    workspace.write("templates/work.prompt", 'Solve {{ input }} or {input} as {"a": 1}')
    workspace.compile(TEAM.replace("PROVIDER", provider))
    api.replies({"next": "work"}, ("search", {"query": "x"}), "Done.")
    state = workspace.app().invoke({"messages": [("user", "it")]})
    assert [message.type for message in state["messages"]] == ["human", "ai", "tool", "ai"]
    assert state["messages"][-1].text == "Done."
    choice, call, _ = api.requests
    assert {request["path"] for request in api.requests} == {PATHS[provider]}
    assert (choice["model"], call["model"]) == ("big", "small")
    assert '["idle", "work", "FINISH"]' in json.dumps(choice)
    assert call.get("options", call)["temperature"] == 0.25
    assert (call.get("system") or call["messages"][0]["content"]) == 'Solve it or it as {"a": 1}'
    assert "Searches the web." in json.dumps(call["tools"])


@pytest.mark.parametrize("provider", PATHS)
def test_without_a_key_one_line_says_so_and_a_labelled_model_answers(workspace, provider):
    workspace.compile(TEAM.replace("PROVIDER", provider))
    result = workspace.main("src", "Do the work")
    (line,) = result.stderr.splitlines()
    assert line.endswith(f"is not set, so an offline model answers for {provider}.")
    assert "[offline model] search answered" in result.stdout


def test_missing_provider_package_names_the_extra(workspace, api, monkeypatch):
    workspace.compile(TEAM.replace("PROVIDER", "groq"))
    monkeypatch.setitem(sys.modules, "langchain_groq", None)
    result = workspace.main("src", "Hi")
    assert result.exit_code == 1
    assert "amazegraph[groq]" in result.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_main_takes_the_key_from_a_dotenv_saved_on_windows(workspace, api, encoding):
    workspace.compile("nodes: {a: {chains: [c]}}\nchains: {c: }")
    del os.environ["OPENAI_API_KEY"]
    workspace.write(".env", "OPENAI_API_KEY=stand-in\r\n# Café\r\n".encode(encoding))
    assert workspace.main("src", "Hi").stdout == "[a]\n  messages: Hello.\n"


@pytest.mark.parametrize("provider", PATHS)
def test_providers_refusal_is_reported_without_a_traceback(workspace, api, provider):
    workspace.compile(TEAM.replace("PROVIDER", provider))
    api.reply = lambda request: 401
    result = workspace.main("src", "Hi")
    assert result.exit_code == 1
    assert result.output.startswith(f"The call to {provider} failed: ")


@pytest.mark.parametrize("provider", PATHS)
def test_tool_call_that_nothing_ran_is_not_sent_to_the_next_model(workspace, api, provider):
    compiled = workspace.compile(
        {
            "nodes": {"a": {"chains": ["c"]}, "b": {"chains": ["c"]}},
            "chains": {"c": {"provider": provider, "llm": "small", "tools": ["search"]}},
            "tools": {"search": {}},
            "edges": [{"start": "START", "end": "a"}, {"start": "a", "end": "b"}],
        }
    )
    assert "nothing runs the tools that 'a' asks for" in compiled.stderr
    api.replies(("search", {"query": "unanswered"}), "Done.")
    workspace.final_state("src", "Hi")
    assert "unanswered" not in json.dumps(api.requests[1])


def fan_out(**chain):
    return {
        "graph": {"state_fields": {"messages": "list[BaseMessage]", "tasks": "list[str]"}},
        "nodes": {"split": {"chains": ["c"]}, "work": {}},
        "chains": {"c": chain},
        "tools": {"search": {}},
        "edges": [{"type": "fan_out", "start": "split", "target": "work", "field": "tasks"}],
    }


@pytest.mark.parametrize("provider", PATHS)
def test_fan_out_asks_for_its_items_as_structured_output(workspace, api, provider):
    workspace.compile(fan_out(provider=provider, llm="small"))
    api.replies({"items": ["Two\nlines", " ", "é"]})
    assert workspace.final_state("src", "Hi")["tasks"] == ["Two\nlines", "é"]
    assert "One entry for each item" in json.dumps(api.requests[0])


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_prose_in_the_place_of_a_list_becomes_no_task(workspace, api, provider):
    workspace.compile(fan_out(provider=provider, llm="small"))
    api.replies("Here are the tasks:\n1. One")
    result = workspace.main("src", "Hi")
    assert result.exit_code == 1
    assert "The model was asked for a list" in result.output


def test_model_uses_its_tools_before_it_gives_a_list(workspace, api):
    spec = fan_out(tools=["search"])
    spec["nodes"] = {"split": {"chains": ["c"], "output": "tasks"}}
    workspace.compile(spec | {"edges": [{"type": "tool_loop", "start": "split"}]})
    api.replies(("search", {"query": "x"}), "Here they are: a", {"items": ["a"]})
    assert workspace.final_state("src", "Hi")["tasks"] == ["a"]


@pytest.mark.parametrize(
    ("chain", "sent", "said"),
    [
        ({"llm": "claude-opus-5-6"}, None, ""),
        ({"llm": "claude-opus-5-6", "temperature": 0.5}, None, "takes no temperature, so 0.5"),
        ({"llm": "claude-not-yet-released"}, None, ""),
        ({"llm": "claude-haiku-4-5"}, 0, ""),
        ({"llm": "gpt-6-astra"}, None, ""),
        ({"llm": "gpt-4o"}, 0, "marks gpt-4o deprecated"),
    ],
)
def test_temperature_is_left_out_for_a_model_that_takes_none(workspace, api, chain, sent, said):
    workspace.amaze("init")
    workspace.compile({"nodes": {"a": {"chains": ["c"]}}, "chains": {"c": chain}})
    result = workspace.main("src", "Hi")
    assert (result.exit_code, api.requests[0].get("temperature")) == (0, sent)
    assert said in result.stderr if said else result.stderr == ""


@pytest.mark.parametrize("provider", ["openai", "anthropic", "groq", "the starter's"])
def test_default_model_is_current_by_its_providers_package(workspace, api, provider):
    if provider not in PATHS:
        workspace.amaze("init")
    chain = {"provider": provider} if provider in PATHS else {}
    workspace.compile({"nodes": {"a": {"chains": ["c"]}}, "chains": {"c": chain}})
    profile = importlib.import_module("src.graphs.chains.c").c.last.client.profile
    assert (profile.get("status"), profile["tool_calling"]) == (None, True)
