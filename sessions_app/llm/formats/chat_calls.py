"""Tool calls, put together from the fragments that Chat Completions servers send."""

from dataclasses import dataclass, field

from sessions_app.common.strings import Json, to_json
from sessions_app.llm.call_arguments import is_object

_MOST_PARSES = 16  # of one call's arguments so far, which keeps the time linear


@dataclass(slots=True)
class PartialCall:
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


class CallAssembler:
    """Assigns fragments to calls. A new id starts one, else the index decides, else it is the last."""

    def __init__(self) -> None:
        self.partials: list[PartialCall] = []
        self._by_index: dict[object, PartialCall] = {}
        self._by_id: dict[tuple[str, object], PartialCall] = {}

    def add(self, fragment: Json) -> int:
        """Add a fragment to its call, and return the number of characters in it."""
        function, index = fragment.get("function") or {}, fragment.get("index")
        call_id = "" if fragment.get("id") is None else str(fragment["id"])
        name, arguments = str(function.get("name") or ""), function.get("arguments")
        if not isinstance(arguments, str):  # llama.cpp may send an object
            arguments = "" if arguments is None else to_json(arguments)

        partial = self._by_id.get((call_id, index)) or self._by_index.get(index)
        if partial is None or _starts_another(partial, call_id, name, arguments, index is not None):
            repeated = partial.name if partial and partial.named_again and not (name or call_id) else ""
            self.partials.append(partial := PartialCall(name=repeated))
        self._by_index[index] = partial
        self._by_index[None] = self.partials[-1]
        if call_id:
            partial.id = partial.id or call_id
            self._by_id[call_id, index] = partial
        if name and name == partial.name:
            partial.named_again = True
        elif name:
            partial.name = (partial.name + name)[:1000]
        if arguments:
            partial.arguments.append(arguments)
            partial.named_again = False
        if extra := fragment.get("extra_content"):  # Gemini's signature
            partial.extra["extra_content"] = extra
        return len(call_id) + len(name) + len(arguments)


def _starts_another(partial: PartialCall, call_id: str, name: str, arguments: str, indexed: bool) -> bool:
    if not partial.name:
        return False
    if call_id and partial.id and call_id != partial.id:
        return bool(name) or not arguments  # some servers make up an id for every piece of the arguments
    # With ids missing or reused, and the index missing or always 0, only the content tells calls apart.
    if name and name != partial.name:
        return bool(partial.arguments or call_id) or not indexed  # otherwise it is the rest of the name
    return bool(name or partial.named_again) and arguments.lstrip().startswith("{") and partial.is_whole()
