from .accounts import ApiToken, DailyBudget, DailyUsage, SignInLink
from .history import Briefing, Compaction, Event, Message, Role
from .services import McpConfig, ModelConfig, Worker
from .session import ACTIVE, ENDED, Mode, Permission, Phase, Session, SessionType, Wait
from .work import Approval, FileChange, RunnerCall

__all__ = [
    "ACTIVE",
    "ENDED",
    "ApiToken",
    "Approval",
    "Briefing",
    "Compaction",
    "DailyBudget",
    "DailyUsage",
    "Event",
    "FileChange",
    "McpConfig",
    "Message",
    "Mode",
    "ModelConfig",
    "Permission",
    "Phase",
    "Role",
    "RunnerCall",
    "Session",
    "SessionType",
    "SignInLink",
    "Wait",
    "Worker",
]
