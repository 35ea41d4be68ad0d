"""Turns the overlapping pieces of commands' output into frames that give one subscriber each part once."""

from sessions_app.common.strings import Json
from sessions_app.store.frames import frame_text

MOST_REMEMBERED = 200


class SentOutput:
    def __init__(self) -> None:
        self._lengths: dict[str, int] = {}  # of the output sent, by call; the latest heard of is last

    def frame_for(self, piece: Json) -> str | None:
        """The frame with what is new in this piece, if anything is."""
        call_id, end = piece["call"], piece["offset"] + len(piece["text"])
        sent = self._lengths.pop(call_id, 0)
        if end < sent:  # it is another command's, as a model may use one id twice
            sent = 0
        self._lengths[call_id] = end
        if len(self._lengths) > MOST_REMEMBERED:
            del self._lengths[next(iter(self._lengths))]
        offset = max(sent, piece["offset"])
        if not (text := piece["text"][offset - piece["offset"] :]):
            return None
        return frame_text(
            "command_output", piece["session"], {"toolCallId": call_id, "text": text, "offset": offset}
        )
