"""Guesses what each state field is for, so that the starting code of nodes is useful."""

from amaze.spec.agent import ADD, Agent, Field, Node
from amaze.spec.flow import ControlFlow
from amaze.spec.runtime.fields import QUESTION_FIELDS

_ANSWERS = ("generation", "answer", "final_answer", "response", "output", "result", "draft")
_CONTEXTS = ("documents", "context", "docs")


class FieldRoles:
    def __init__(self, agent: Agent, *, runs_in_parallel: bool) -> None:
        self.agent = agent
        self.flow = ControlFlow(agent.edges, agent.deferred)
        self.concurrent = set(agent.nodes) if runs_in_parallel else self.flow.concurrent()

    @property
    def route_fields(self) -> list[str]:
        supervisors = (node for node in self.agent.nodes.values() if node.kind == "supervisor")
        return list(dict.fromkeys(node.spec.route_field for node in supervisors))

    @property
    def question(self) -> str | None:
        """The text field that gets the user's question."""
        texts = [name for name, field in self.agent.fields.items() if field.is_text]
        named = [name for name in QUESTION_FIELDS if name in texts]
        others = [name for name in texts if name not in (*self.route_fields, *_ANSWERS)]
        return next(iter(named if self.agent.messages else named + others), None)

    def items_of(self, name: str) -> list[Field]:
        """The fields over which the graph fans out after the node `name`."""
        edges = (edge for edge in self.flow.leaving[name] if edge.type == "fan_out")
        fields = (self.agent.fields[edge.state_field] for edge in edges)
        return [field for field in fields if field.type.is_list and field.takes_text]

    def takes_items(self, field: Field) -> bool:
        """Whether a model's reply is a list of items for `field`, and not one item to collect."""
        is_fanned_out = any(e.key and e.state_field == field.name for e in self.agent.edges)
        is_list = field.type.is_list and field.name != self.agent.messages
        return is_list and (is_fanned_out or not field.reducer)

    def outputs(self, node: Node) -> list[Field]:
        """The field, if any, that gets a node's result in addition to the conversation."""
        fields = self.agent.fields
        if node.spec.output:
            return [fields[node.spec.output]]
        if node.kind == "retriever":
            found = [fields[name] for name in _CONTEXTS if name in fields]
            found = [one for one in found if one.takes_text or one.type.item == "Document"]
            found += [one for one in fields.values() if one.type.item == "Document"]
        elif self.flow.item_key(node.name):
            sources = {edge.state_field for edge in self.agent.edges}
            found = [one for one in fields.values() if one.reducer == ADD and one.takes_text]
            found = [one for one in found if one.name not in sources]
        else:
            found = self.items_of(node.name)
            if node.chains:
                found += [fields[n] for n in _ANSWERS if n in fields and fields[n].is_text]
        return [one for one in found if one.reducer or node.name not in self.concurrent][:1]
