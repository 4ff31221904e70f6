"""Works out what a tree would take when packed, without packing it whole."""

from collections.abc import Iterable

import msgpack

from amaze.protocol.codec.additions import Additions
from amaze.protocol.codec.tree import Tree

_STRIDE = 4096
_NUMBERS = frozenset((type(None), bool, int, float))


def packed_size(root: Tree, repeated: Iterable[int], additions: Additions) -> int:
    """`repeated` has the ids of the nodes that occur more than once. Each is walked once."""
    known = dict.fromkeys(repeated, 0)
    packer = msgpack.Packer(unicode_errors="surrogatepass")

    def size_of(node: Tree) -> int:
        if type(node) is dict:
            header = packer.pack_map_header
        elif type(node) is list:
            header = packer.pack_array_header
        else:
            return len(packer.pack(node))
        if size := known.get(id(node)):
            return size
        size = len(header(len(node))) + sum(map(size_of, additions.to(node)))
        items = [*node, *node.values()] if type(node) is dict else node
        for start in range(0, len(items), _STRIDE):
            part = items[start : start + _STRIDE]
            if _NUMBERS.issuperset(map(type, part)):
                size += len(packer.pack(part)) - len(packer.pack_array_header(len(part)))
            else:
                size += sum(map(size_of, part))
        if id(node) in known:
            known[id(node)] = size
        return size

    return size_of(root)
