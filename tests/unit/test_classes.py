import dataclasses
import importlib.util
import subprocess
import sys

import pydantic
import pytest

from amaze.errors import UnserializableValue
from amaze.protocol import codec
from amaze.protocol.codec import tree
from tests.unit.crossing import cross, dump, load, payload_of
from tests.unit.specimens import Box

NODES = """
import dataclasses, sys

@dataclasses.dataclass
class Finding:
    text: str

if __name__ == "__main__":
    from amaze.protocol import codec
    job = codec.load(codec.Payload(sys.stdin.buffer.read()), at="worker")
    assert type(job["finding"]) is Finding
    assert type(job["document"]).__name__ == "Document"
    sys.stdout.buffer.write(codec.dump(job, to="driver").head)
"""


def module_at(path, source):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    return importlib.util.module_from_spec(spec)


def local_class():
    class Local(pydantic.BaseModel):
        number: int

    return Local


def test_script_and_module_agree_on_a_class_and_document_needs_no_import(tmp_path, monkeypatch):
    from langchain_core.documents import Document

    nodes = module_at(tmp_path / "finding_nodes.py", NODES)
    monkeypatch.setitem(sys.modules, "finding_nodes", nodes)
    nodes.__loader__.exec_module(nodes)
    job = {"finding": nodes.Finding("x"), "document": Document("text")}
    head = codec.dump(job, to="worker").head
    reply = subprocess.check_output([sys.executable, nodes.__file__], input=head)
    assert b"__main__" in reply
    assert codec.load(codec.Payload(reply), at="driver") == job


def test_class_defined_in_a_function_is_found():
    value = local_class()(number=1)
    assert type(cross(value)) is type(value)


def test_of_twin_classes_the_one_that_was_sent_comes_back():
    older, newer = local_class(), local_class()
    payload = dump(older(number=1))
    assert type(load(payload)) is newer
    assert type(codec.load(payload, at="driver", sent=payload.classes)["state"]) is older


def test_field_that_only_the_receiver_has_needs_a_default(monkeypatch):
    payload = dump(Box(1))
    here = sys.modules[Box.__module__]
    optional = dataclasses.make_dataclass("Box", ["content", ("label", str, "none")])
    monkeypatch.setattr(here, "Box", optional)
    assert load(payload) == optional(1, "none")
    monkeypatch.setattr(here, "Box", dataclasses.make_dataclass("Box", ["content", "label"]))
    with pytest.raises(UnserializableValue, match="also requires 'label'"):
        load(payload)


@pytest.mark.parametrize("name", [("this", "X"), ("subprocess", "Popen"), ("os", "getcwd")])
@pytest.mark.parametrize("node", [[tree.RECORD, 0, {}], [tree.CLASS, 0], [tree.ENUM, 0, "A"]])
def test_only_loaded_data_classes_are_built(name, node):
    with pytest.raises(UnserializableValue, match="not loaded"):
        load(payload_of(node, [(*name, 0, "")]))
    assert "this" not in sys.modules


@pytest.mark.parametrize("module", ["sleeper", "__main__"])
def test_search_for_a_class_leaves_lazy_modules_unloaded(tmp_path, monkeypatch, module):
    woken = tmp_path / "woken"
    lazy = module_at(tmp_path / "sleeper.py", f"open({str(woken)!r}, 'w').close()")
    monkeypatch.setitem(sys.modules, "sleeper", lazy)
    importlib.util.LazyLoader(lazy.__loader__).exec_module(lazy)
    with pytest.raises(UnserializableValue):
        load(payload_of([tree.CLASS, 0], [(module, "Missing", 0, "")]))
    assert not woken.exists()
