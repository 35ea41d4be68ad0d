"""Puts a session's open approvals to the editor, and takes back those that are answered elsewhere."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from acp import Client, RequestError, schema
from pydantic import ValidationError

from config.command_line.frontend.runtime import Runtime
from config.command_line.frontend.wording import call_details
from sessions_app.actions import approvals, requests
from sessions_app.common.errors import Conflict
from sessions_app.common.strings import Json
from sessions_app.models import Approval
from sessions_app.tooling.grants import describe_allowance

from . import call_cards
from .translation import ShownCall, call_update

EDITOR_FAILED = "The editor could not ask the user."


class PermissionRequests:
    def __init__(self, runtime: Runtime, editor: Client, send: Callable[[Json], Awaitable[None]]) -> None:
        self._runtime, self._editor, self._send = runtime, editor, send
        self._asking: dict[int, asyncio.Task[None]] = {}
        self._own_cards: dict[int, str] = {}  # made for a call that the editor had not been shown

    async def keep_up(self, questions: list[Approval], shown: dict[str, ShownCall]) -> None:
        for pk in self._asking.keys() - {approval.pk for approval in questions}:
            self._asking.pop(pk).cancel()
            if card_id := self._own_cards.pop(pk, None):
                approved = Approval.objects.filter(pk=pk, state=Approval.State.APPROVED)
                status = "completed" if await self._runtime.call(approved.exists) else "failed"
                await self._send(call_update(card_id, status=status))
        for approval in questions:
            if approval.pk not in self._asking:
                call = shown.get(approval.tool_call_id) if approval.session_id == approval.root_id else None
                fields = await self._runtime.call(_card, approval)
                fields["toolCallId"] = call.id if call else f"approval-{approval.pk}"
                if not call:
                    self._own_cards[approval.pk] = fields["toolCallId"]
                await self._send({"sessionUpdate": "tool_call_update" if call else "tool_call", **fields})
                self._asking[approval.pk] = asyncio.create_task(self._ask(approval, fields))

    def close(self) -> None:
        for task in self._asking.values():
            task.cancel()

    async def _ask(self, approval: Approval, fields: Json) -> None:
        runtime, call = self._runtime, schema.ToolCallUpdate.model_validate(fields)
        try:
            answer = await self._editor.request_permission(
                session_id=str(approval.root_id), tool_call=call, options=_options(approval)
            )
        except ConnectionError:  # the editor has gone, and the question stays open for another front end
            return
        except (RequestError, ValidationError):
            choice, reason = "reject_once", EDITOR_FAILED
        else:
            if not isinstance(answer.outcome, schema.AllowedOutcome):
                await runtime.call(lambda: requests.cancel(approval.root))
                return
            choice, reason = answer.outcome.option_id, ""
        approve, remember = choice in ("allow_once", "allow_always"), choice == "allow_always"
        if approve and approval.pk not in self._own_cards:
            await self._send(call_update(fields["toolCallId"], status="in_progress"))
        with contextlib.suppress(Conflict):  # it has just been answered elsewhere
            await runtime.call(approvals.decide, approval, runtime.user, approve, remember, reason)


def _card(approval: Approval) -> Json:
    session, name, arguments = approval.session, approval.tool, approval.arguments
    fields = call_cards.card(session, name, arguments)
    if approval.session_id != approval.root_id:
        fields["title"] = f"#{session.task_number} {session.title}: {fields['title']}"
    content = fields.get("content") or call_cards.write_diff(session, name, arguments, None)
    if not content:  # in full, as a command's danger may lie in its last line
        content = [call_cards.text_content(call_cards.fenced(call_details(approval)))]
    hosts = f" Hosts: {', '.join(approval.hosts)}" if approval.hosts else ""
    return fields | {
        "status": "pending",
        "content": [*content, call_cards.text_content(approval.reason + hosts)],
    }


def _options(approval: Approval) -> list[schema.PermissionOption]:
    options = [schema.PermissionOption(option_id="allow_once", kind="allow_once", name="Allow")]
    if allowance := describe_allowance(approval.hosts, approval.grant):
        name = f"Allow for this session: {allowance}"
        options.append(schema.PermissionOption(option_id="allow_always", kind="allow_always", name=name))
    return [*options, schema.PermissionOption(option_id="reject_once", kind="reject_once", name="Deny")]
