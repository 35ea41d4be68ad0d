from .accounts import ApiToken, OidcIdentity, SignInLink
from .approvals import Approval
from .changes import FileChange
from .commands import Command
from .disk import DiskQuota, WorkspaceSize
from .editor_servers import EditorServers
from .history import Attachment, Briefing, Compaction, Event, Message, Role
from .model_config import ModelConfig
from .repositories import GitToken, Publication, SessionRepository
from .rewinds import Rewind
from .runner_calls import RunnerCall
from .search_texts import SearchText
from .services import McpConfig, Worker
from .session import ACTIVE, ENDED, Mode, Permission, Phase, Session, SessionType, Wait
from .todo_lists import TodoList
from .usage import DailyBudget, DailyUsage
from .webhooks import Webhook, WebhookDelivery

__all__ = [
    "ACTIVE",
    "ENDED",
    "ApiToken",
    "Approval",
    "Attachment",
    "Briefing",
    "Command",
    "Compaction",
    "DailyBudget",
    "DailyUsage",
    "DiskQuota",
    "EditorServers",
    "Event",
    "FileChange",
    "GitToken",
    "McpConfig",
    "Message",
    "Mode",
    "ModelConfig",
    "OidcIdentity",
    "Permission",
    "Phase",
    "Publication",
    "Rewind",
    "Role",
    "RunnerCall",
    "SearchText",
    "Session",
    "SessionRepository",
    "SessionType",
    "SignInLink",
    "TodoList",
    "Wait",
    "Webhook",
    "WebhookDelivery",
    "Worker",
    "WorkspaceSize",
]
