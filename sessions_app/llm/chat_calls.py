"""Tool calls, put together from the fragments that Chat Completions servers send."""

from dataclasses import dataclass, field

from sessions_app.common.strings import Json, to_json
from sessions_app.llm.call_arguments import is_object

_MOST_PARSES = 16  # of one call's arguments so far, which keeps the time linear


@dataclass(slots=True)
class Draft:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    named_again: bool = False  # since its last arguments
    parses: int = 0

    def is_whole(self) -> bool:
        if not self.arguments or self.parses >= _MOST_PARSES:
            return False
        self.parses += 1
        return is_object("".join(self.arguments))


class Calls:
    """A new id starts a new call, else the index decides, else it is the last call."""

    def __init__(self) -> None:
        self.drafts: list[Draft] = []
        self._by_index: dict[object, Draft] = {}
        self._by_id: dict[tuple[str, object], Draft] = {}

    def add(self, fragment: Json) -> int:
        """Returns the number of characters added."""
        function, index = fragment.get("function") or {}, fragment.get("index")
        call_id = "" if fragment.get("id") is None else str(fragment["id"])
        name, arguments = str(function.get("name") or ""), function.get("arguments")
        if not isinstance(arguments, str):  # llama.cpp may send an object
            arguments = "" if arguments is None else to_json(arguments)

        draft = self._by_id.get((call_id, index)) or self._by_index.get(index)
        if draft is None or _starts_another(draft, call_id, name, arguments, index is not None):
            repeated = draft.name if draft and draft.named_again and not (name or call_id) else ""
            self.drafts.append(draft := Draft(name=repeated))
        self._by_index[index] = draft
        self._by_index[None] = self.drafts[-1]
        if call_id:
            draft.id = draft.id or call_id
            self._by_id[call_id, index] = draft
        if name and name == draft.name:
            draft.named_again = True
        elif name:
            draft.name = (draft.name + name)[:1000]
        if arguments:
            draft.arguments.append(arguments)
            draft.named_again = False
        if extra := fragment.get("extra_content"):  # Gemini's signature
            draft.extra["extra_content"] = extra
        return len(call_id) + len(name) + len(arguments)


def _starts_another(draft: Draft, call_id: str, name: str, arguments: str, indexed: bool) -> bool:
    if not draft.name:
        return False
    if call_id and draft.id and call_id != draft.id:
        return bool(name) or not arguments  # some servers make up an id for every piece of the arguments
    # With ids missing or reused, and the index missing or always 0, only the content tells calls apart.
    if name and name != draft.name:
        return bool(draft.arguments or call_id) or not indexed  # otherwise it is the rest of the name
    return bool(name or draft.named_again) and arguments.lstrip().startswith("{") and draft.is_whole()
