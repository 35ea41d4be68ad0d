from .accounts import ApiToken, OidcIdentity, SignInLink
from .approvals import Approval
from .changes import FileChange
from .disk import DiskQuota, WorkspaceSize
from .history import Attachment, Briefing, Compaction, Event, Message, Role
from .model_config import ModelConfig
from .runner_calls import RunnerCall
from .services import McpConfig, Worker
from .session import ACTIVE, ENDED, Mode, Permission, Phase, Session, SessionType, Wait
from .usage import DailyBudget, DailyUsage

__all__ = [
    "ACTIVE",
    "ENDED",
    "ApiToken",
    "Approval",
    "Attachment",
    "Briefing",
    "Compaction",
    "DailyBudget",
    "DailyUsage",
    "DiskQuota",
    "Event",
    "FileChange",
    "McpConfig",
    "Message",
    "Mode",
    "ModelConfig",
    "OidcIdentity",
    "Permission",
    "Phase",
    "Role",
    "RunnerCall",
    "Session",
    "SessionType",
    "SignInLink",
    "Wait",
    "Worker",
    "WorkspaceSize",
]
