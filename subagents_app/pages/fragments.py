"""The parts of a session's page that are loaded when the reader asks for them."""

import re

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from sessions_app.agent.registry import built_in_tools
from sessions_app.common.strings import Json
from sessions_app.models import Approval, Message, Role, Session
from sessions_app.pages.common import LARGEST_NUMBER, number, own_session, plain_text, signed_in, user_of
from sessions_app.pages.markdown import LONGEST
from sessions_app.pages.own_messages import in_readers_language
from sessions_app.tooling.tool import Kind
from sessions_app.workspace.files.diffs import unified

from . import transcript
from .steps import Step, as_text, json_object

TERMINAL_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


@signed_in
def earlier(request: HttpRequest, session_id: int) -> HttpResponse:
    session = own_session(request, session_id)
    window = transcript.window(session, number(request, "after"), number(request, "before", LARGEST_NUMBER))
    context = {"session": session, "window": window, "entries": window.entries}
    return render(request, "session/window.html", context)


@signed_in
def more_steps(request: HttpRequest, session_id: int, message_id: int) -> HttpResponse:
    session = own_session(request, session_id)
    entry = transcript.more_steps(session, _message(session, message_id), number(request, "from"))
    return render(request, "session/steps.html", {"session": session, "entry": entry})


@signed_in
def step(request: HttpRequest, session_id: int, message_id: int, index: int) -> HttpResponse:
    session = own_session(request, session_id)
    reply = _message(session, message_id)
    if index >= len(reply.tool_calls):
        raise Http404
    shown = Step(reply, index)
    if "whole" in request.GET:
        return plain_text(shown.call["arguments"])
    results = session.messages.filter(seq__gt=reply.seq, role=Role.TOOL, round=reply.round)
    result = results.filter(tool_call_id=shown.call["id"]).first()
    arguments = {name: as_text(value) for name, value in shown.arguments.items()}
    context: Json = {"session": session, "result": result, "longest": LONGEST}
    context["whole_at"] = f"{request.path}?whole"
    if shown.label and (pair := shown.label.compared) and arguments.keys() >= set(pair):
        old, new = (f"{arguments.pop(name)[:LONGEST]}\n".encode() for name in pair)
        context["edit"] = b"".join(unified(old, new)).decode()
    if not shown.arguments and shown.call["arguments"].strip() not in ("", "{}"):
        arguments = {"arguments": shown.call["arguments"]}
    context["arguments"] = list(arguments.items())[: transcript.STEPS_ON_DEMAND]
    if result:
        context["output"] = TERMINAL_COLOURS.sub("", _readable(result))
    return render(request, "session/step_body.html", context)


@signed_in
def reasoning(request: HttpRequest, session_id: int, message_id: int) -> HttpResponse:
    text = _message(own_session(request, session_id), message_id).reasoning
    if "whole" in request.GET:
        return plain_text(text)
    whole_at = f"{request.path}?whole" if len(text) > LONGEST else ""
    return render(request, "session/prose.html", {"text": text[:LONGEST], "whole_at": whole_at})


@signed_in
def whole_message(request: HttpRequest, session_id: int, message_id: int) -> HttpResponse:
    return plain_text(_message(own_session(request, session_id), message_id).content)


@signed_in
def whole_preview(request: HttpRequest, approval_id: int) -> HttpResponse:
    return plain_text(get_object_or_404(Approval, pk=approval_id, session__user=user_of(request)).preview)


def _message(session: Session, message_id: int) -> Message:
    return get_object_or_404(session.messages.shown().defer("private"), pk=message_id)


def _readable(result: Message) -> str:
    """A result as the page shows it. Retinue's own JSON is laid out, but a file's is left as it is."""
    if result.metadata.get("failed"):
        return in_readers_language(as_text(json_object(result.content).get("error", result.content)))
    tool = built_in_tools().get(result.metadata["tool"])
    is_report = tool is not None and tool.kind is Kind.STATE
    return as_text((is_report and json_object(result.content)) or result.content)
