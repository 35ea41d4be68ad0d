import asyncio


class EffectGuard:
    """Lets a worker that is shutting down stop a run between two effects, and not in the middle of one."""

    def __init__(self) -> None:
        self.is_underway = self.stop_after_current = False

    def end(self) -> None:
        self.is_underway = False
        if self.stop_after_current:
            raise asyncio.CancelledError
