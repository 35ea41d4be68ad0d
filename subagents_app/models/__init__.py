from .executions import Awaited, Delivery, Invocation, Status, SubagentExecution
from .workflows import Workflow, WorkflowStep

__all__ = ["Awaited", "Delivery", "Invocation", "Status", "SubagentExecution", "Workflow", "WorkflowStep"]
