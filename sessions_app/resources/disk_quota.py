"""Holds each user to a quota on the workspaces that Retinue made for them.

Measuring means walking the files, which is too slow to do for every call. But a user cannot have gained
more than the whole disk has. So a call waits for a measurement only when the last one, plus the disk's
growth since, is over the quota. Otherwise the figures are brought up to date in the background.
"""

import asyncio
import contextlib
import logging
import os
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from django import db
from django.conf import settings
from django.db.models import F, Q, Sum
from django.utils import timezone

from sessions_app.common.errors import ToolError
from sessions_app.models import ACTIVE, Mode, Session
from sessions_app.models.disk import DiskQuota, WorkspaceSize
from sessions_app.workspace.files.trees import walk

from .server_folders import new_workspace

logger = logging.getLogger(__name__)
GIB = 1 << 30
SMALLEST_ENTRY = 4096  # what an empty file counts for, as inodes run out too
REFRESH_SECONDS = 30
MOST_TIME_MEASURING = 0.05  # of one thread, for each user, in the background
# A command left in the background, or a merge, may write for this long after a session's last activity.
WRITES_AFTER_ACTIVITY = timedelta(hours=1)


class DiskUsage(NamedTuple):
    used: int
    quota: int

    def refusal(self) -> str:
        return (
            f"This user's workspaces take {self.used / GIB:,.2f} GiB, and their disk quota is "
            f"{self.quota / GIB:,.2f} GiB. They can delete sessions that they no longer need, "
            "or ask an admin for more."
        )


def recorded_usage(user_id: int) -> DiskUsage:
    """Add up the last measurements."""
    used = WorkspaceSize.objects.filter(session__user_id=user_id).aggregate(sum=Sum("bytes"))["sum"]
    own = DiskQuota.objects.filter(user_id=user_id).first()
    return DiskUsage(used or 0, int((own.gibibytes if own else settings.DISK_QUOTA_GIB) * GIB))


def measure_usage(user_id: int) -> DiskUsage:
    """Measure those of the user's workspaces that may have changed, and add all of them up."""
    own = Session.objects.filter(user_id=user_id)
    in_use = own.filter(Q(phase__in=ACTIVE) | Q(active_at__gt=timezone.now() - WRITES_AFTER_ACTIVITY))
    changed = (
        Q(workspace_size=None)
        | Q(workspace_size__measured_at__lt=F("active_at") + WRITES_AFTER_ACTIVITY)
        | Q(workspace__in=in_use.values("workspace"))
    )
    for session_id, workspace in list(
        own.filter(changed, owns_workspace=True).values_list("id", "workspace")
    ):
        record_size(session_id, workspace)
    return recorded_usage(user_id)


def record_size(session_id: int, workspace: str) -> None:
    """Measure one workspace. A file with several hard links counts once."""
    began, total, linked = timezone.now(), 0, set()
    for top in (workspace, new_workspace(workspace).home):
        for entry in walk(top, unlock=stat.S_IRUSR | stat.S_IXUSR):
            status = entry.status
            if entry.finished or status.st_ino in linked:
                continue
            if status.st_nlink > 1 and not entry.is_folder:
                linked.add(status.st_ino)
            total += max(status.st_blocks * 512, SMALLEST_ENTRY)
    size = WorkspaceSize(session_id=session_id, bytes=total, measured_at=began)
    with contextlib.suppress(db.IntegrityError):  # the session was deleted meanwhile
        WorkspaceSize.objects.bulk_create(
            [size], update_conflicts=True, unique_fields=["session"], update_fields=["bytes", "measured_at"]
        )


async def require_room(session: Session) -> None:
    """Raise ToolError if the session's user is over their quota. Call it before each call with effects."""
    if session.execution_mode == Mode.CLOUD and session.workspace.startswith(f"{settings.HOME}/workspaces/"):
        await _meter(session.user_id).require_room()


class DiskMeter:
    """One user's usage, as one worker knows it. It measures in a thread that no other user needs."""

    def __init__(self, user_id: int) -> None:
        self._user_id = user_id
        self._usage: DiskUsage | None = None
        self._growth = 0  # of the whole disk, ever: what others free must not hide what this user adds
        self._growth_when_measured = 0
        self._disk_used = _disk_used()
        self._refresh_at = 0.0
        self._measuring: asyncio.Task[None] | None = None

    async def require_room(self) -> None:
        if self._usage is None:
            await asyncio.shield(self._start(recorded_only=True))
        if self._may_be_over():
            if self._measuring:  # it may have begun before the files that matter were written
                await asyncio.shield(self._measuring)
            await asyncio.shield(self._start())
            if self._usage and self._usage.used > self._usage.quota:
                raise ToolError(f"Nothing was done. {self._usage.refusal()}")
        elif time.monotonic() > self._refresh_at:
            self._start()

    def _may_be_over(self) -> bool:
        before, self._disk_used = self._disk_used, _disk_used()
        self._growth += max(0, self._disk_used - before)
        gained = self._growth - self._growth_when_measured
        return self._usage is not None and self._usage.used + gained > self._usage.quota

    def _start(self, recorded_only: bool = False) -> asyncio.Task[None]:
        self._measuring = self._measuring or asyncio.create_task(self._measure(recorded_only))
        return self._measuring

    async def _measure(self, recorded_only: bool) -> None:
        began, growth, thread = time.monotonic(), self._growth, ThreadPoolExecutor(1, "disk quota")
        try:
            function = recorded_usage if recorded_only else measure_usage
            self._usage = await asyncio.wrap_future(thread.submit(function, self._user_id))
            if not recorded_only:
                self._growth_when_measured = growth
                pause = max(REFRESH_SECONDS, (time.monotonic() - began) / MOST_TIME_MEASURING)
                self._refresh_at = time.monotonic() + pause
        except db.Error as error:
            logger.warning("The disk use of user %s could not be measured: %s", self._user_id, error)
        finally:
            self._measuring = None
            thread.submit(db.connections.close_all)
            thread.shutdown(wait=False)


_meter = cache(DiskMeter)


def _disk_used() -> int:
    return shutil.disk_usage(os.fspath(settings.HOME)).used
