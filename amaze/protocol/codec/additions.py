"""Adds fields to the nodes of a tree, in a way that the first release can still read.

That release unpacks most nodes into a fixed number of fields, but never looks at a row of the
class table that no node refers to. So added fields travel in such a row, each with the path to
its node, and today's reader puts them back before it decodes.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from amaze.protocol.codec.classes import ClassName
from amaze.protocol.codec.tree import Tree

_MARK = "+"
_RELEASED_ROW = 4


class Additions:
    """The added fields of one message."""

    def __init__(self) -> None:
        # By the node's id. The node is kept, so that no other can take its id.
        self._fields: dict[int, tuple[Tree, list[Tree]]] = {}

    def add(self, node: Tree, *fields: Tree) -> Tree:
        self._fields[id(node)] = node, list(fields)
        return node

    def to(self, node: Tree) -> list[Tree]:
        added = self._fields.get(id(node))
        return added[1] if added else []

    def row(self, name: ClassName) -> Tree:
        row, more = list(name[:_RELEASED_ROW]), name[_RELEASED_ROW:]
        return self.add(row, *more) if any(more) else row

    def class_table(self, names: Sequence[ClassName], values: dict[str, Tree]) -> list[Tree]:
        """The rows for `names`, and a last one with the additions to them and to `values`."""
        searched = values if self._fields else {}
        rows = [self.row(name) for name in names]
        if self._fields:
            rows.append([_MARK, "", 0, list(self._within([rows, searched], ()))])
        return rows

    def _within(self, node: Tree, path: tuple[Any, ...]) -> Iterator[Tree]:
        if added := self._fields.get(id(node)):
            yield [path, added[1]]
            node = node + added[1]
        for key, child in node.items() if type(node) is dict else enumerate(node):
            if type(child) is list or type(child) is dict:
                yield from self._within(child, (*path, key))


def restore(rows: list[Tree], values: dict[str, Tree]) -> None:
    """Take the additions out of the class table, and append each to its node."""
    if rows and rows[-1][0] == _MARK:
        for path, fields in rows.pop()[3]:
            node: Any = [rows, values]
            for key in path:
                node = node[key]
            node.extend(fields)
