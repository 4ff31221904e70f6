import pytest

SPEC = """
graph: {state_fields: {question: str, feedback: str, answer: str}}
nodes: {a: {chains: [c]}}
chains: {c: {prompt: answer}}
edges: [{start: START, end: a}]
"""
FILE = "templates/answer.prompt"


def sent(workspace, api, prompt):
    workspace.write(FILE, prompt)
    workspace.compile(SPEC)
    workspace.final_state("src", "Hi")
    return api.requests[-1]["messages"][0]["content"]


def test_single_braces_around_a_field_work_like_double_ones_and_others_stay_text(workspace, api):
    fields = '<{feedback}> <{{ feedback }}> {"q": {question}}'
    text = r"{title} \frac{a}{b} {% raw %}{feedback}{% endraw %} {{ '{question}' }}"
    expected = r'<> <> {"q": Hi} {title} \frac{a}{b} {feedback} {question}'
    assert sent(workspace, api, f"{fields} {text}") == expected


def test_misspelt_field_in_single_braces_gets_a_note(workspace):
    workspace.write(FILE, "\\frac{a}{b}\nUse {feedbak}.")
    note = f"{FILE}:2: note: 'feedbak' is no state field. Did you mean 'feedback'?\n"
    assert workspace.notes(SPEC) == note


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_prompt_saved_on_windows_reads_alike(workspace, api, encoding):
    assert sent(workspace, api, "Grüße\r\n你好".encode(encoding)) == "Grüße\n你好"


@pytest.mark.parametrize("prompt", ["{{ input | uper }}", "{% if answer %}{{ 1|uper }}{% endif %}"])
def test_misspelt_filter_is_named_with_its_line(workspace, prompt):
    workspace.write(FILE, f"Fine.\n{prompt}")
    problem = f"{FILE}:2: invalid prompt: Jinja has no filter 'uper'. Did you mean 'upper'?"
    assert workspace.problems(SPEC) == [problem]


@pytest.mark.parametrize("name", ["anwser", "Answer.txt", "templates/answers.prompt"])
def test_misspelt_prompt_name_drafts_nothing(workspace, name):
    workspace.write(FILE, "Answer.")
    (problem,) = workspace.problems(SPEC.replace("prompt: answer", f"prompt: {name}"))
    assert "Did you mean 'answer'?" in problem


@pytest.mark.parametrize("chains", ["{prompt: answer2}", "{prompt: answer}, d: {prompt: answers}"])
def test_new_prompt_with_a_similar_name_is_drafted(workspace, chains):
    workspace.write(FILE, "Answer.")
    assert "first draft" in workspace.notes(SPEC.replace("{prompt: answer}", chains))
