"""Telling which tool output is recalled text. A copy of that would outlive the removal or the share of its source."""

import re

from msgspec import Struct

from memory_search.events import TOOL_CALL, TOOL_RESULT, UNTRUSTED, Event

RECALLED = "[recalled text]"

_TOOL = re.compile(r"memory[_.](?:search|read)\Z")
#: The tools that run a script, which calls other tools and prints what it likes of their results.
_SCRIPTS = ("exec", "js_repl", "run_code")
_CALLED = re.compile(r"(?:tools\??\.\w{0,80}|__)memory_(?:search|read)\b|memory_(?:search|read)\s*\(")
_LOOKED_UP = re.compile(r"tools(?:\?\.)?\s*\[|=\s*tools\s*(?:;|$)", re.MULTILINE)
_RUNNING = re.compile(r"Script running with cell ID ([\w-]{1,64})")
_WAITED_FOR = re.compile(r"^cell_id: (.+)", re.MULTILINE)
_LOADS, _STORES = re.compile(r"\bload\s*\("), re.compile(r"\bstore\s*\(")
_OPENING = 400
_REMEMBERED = 64


class Recall(Struct):
    #: The latest calls that recalled, and those of their scripts that were still running when they answered.
    calls: list[str] = []
    cells: list[str] = []
    #: A script that recalled has kept a value, which a later one can load.
    stored: bool = False

    def screen(self, event: Event) -> Event:
        if event.type == TOOL_CALL and event.anchor_key and self._recalls(event.text):
            self.calls = [*self.calls, event.anchor_key][-_REMEMBERED:]
        elif event.type == TOOL_RESULT and (event.anchor_key in self.calls or UNTRUSTED in event.text[:_OPENING]):
            self.cells = [*self.cells, *_RUNNING.findall(event.text[:_OPENING])][-_REMEMBERED:]
            event.text = RECALLED
        return event

    def _recalls(self, call: str) -> bool:
        name, _, given = call.partition("\n")
        if name == "wait":
            return any(cell in self.cells for cell in _WAITED_FOR.findall(given))
        if name not in _SCRIPTS:
            return bool(_TOOL.search(name))
        calls = _CALLED.search(given) or ("memory" in given and _LOOKED_UP.search(given))
        if recalls := bool(calls or (self.stored and _LOADS.search(given))):
            self.stored |= bool(_STORES.search(given))
        return recalls
