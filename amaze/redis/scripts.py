"""The Lua scripts in `lua/`. Each one follows `lua/prelude.lua`, which maps the keys."""

import hashlib
import re
from importlib.resources import files

KEEP_SECONDS = 3600
"""How long any key outlives its last use."""

STALL_MS = 5000
"""A process whose own lease is older than this has been out of touch, and blames no other."""

_FOLDER = files(__package__) / "lua"
_PRELUDE = (_FOLDER / "prelude.lua").read_text(encoding="utf-8")

ALL: list["Script"] = []


def timeout_ms(seconds: float) -> int:
    """A worker timeout as the scripts take it. No lease outlives its key."""
    return int(min(seconds, KEEP_SECONDS) * 1000)


def _with_prelude(body: str) -> str:
    """Redis runs the whole of a script each time, so it gets only the paragraphs that it uses."""
    for paragraph in reversed(re.sub(r"(?m)^ *--.*\n", "", _PRELUDE).split("\n\n")):
        declared = re.findall(r"(?m)^local (?:function )?([\w, ]*\w)", paragraph)
        if set(re.findall(r"\w+", " ".join(declared))) & set(re.findall(r"\w+", body)):
            body = f"{paragraph}\n{body}"
    return body


class Script:
    def __init__(self, name: str, flags: str = "allow-oom", *, echoes: bool = False) -> None:
        self.echoes = echoes
        """Whether the reply starts with the first argument, so that it can be checked."""
        # Only new calls are refused by a full Redis. Those under way may end, which frees memory.
        body = (_FOLDER / f"{name}.lua").read_text(encoding="utf-8")
        keep = f"local KEEP, STALL = {KEEP_SECONDS * 1000}, {STALL_MS}"
        self.source = f"#!lua flags={flags}\n{keep}\n{_with_prelude(body)}"
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()
        ALL.append(self)


RENEW = Script("renew")
HOLD = Script("hold")

PUBLISH = Script("publish", flags="")
ADOPT = Script("adopt")
WATCH = Script("watch")
INSPECT = Script("inspect")
TELL = Script("tell")
CANCEL = Script("cancel")
RELEASE = Script("release")

CLAIM = Script("claim", echoes=True)
SEND = Script("send")
FINISH = Script("finish")
DISOWN = Script("disown")
ORPHANS = Script("orphans")
ADMIT = Script("admit")
REJECT = Script("reject")
REVOKE = Script("revoke")
HAND_BACK = Script("hand_back")
NON_LISTS = Script("non_lists")

ANNOUNCE = Script("announce")
SURVEY = Script("survey", flags="no-writes")
