"""Finding executions within a transaction, which must hold their parent's lock."""

from collections.abc import Iterable

from sessions_app.common.errors import ToolError
from sessions_app.models import Session
from sessions_app.store.rows import table
from sessions_app.store.tx import Tx
from subagents_app.models import SubagentExecution

LONG_TEXTS = ("task", "result", "latest_output")


class Executions:
    """One object for each row, whose changes are saved with the transaction."""

    def __init__(self, tx: Tx) -> None:
        self.tx = tx
        self._by_id: dict[int, SubagentExecution] = {}
        self._latest: dict[int, SubagentExecution] = {}  # by child

    def add(self, executions: list[SubagentExecution]) -> None:
        self.tx.insert(executions)
        for execution in executions:
            self._by_id[execution.pk] = self._latest[execution.child_id] = execution
            self.tx.session(execution.child_id).task_number = execution.pk

    def running(self, child: Session) -> SubagentExecution:
        if child.pk not in self._latest:
            # The rest of the group will ask for theirs next.
            children = [pk for pk, session in self.tx.sessions.items() if session.root_id != pk]
            self._load("child_id", set(children) - self._latest.keys(), "ended_at IS NULL", LONG_TEXTS)
        return self._latest[child.pk]

    def at(self, child: Session, seq: int) -> SubagentExecution:
        """The task that the child had when its last frame was `seq`."""
        self.tx.flush(SubagentExecution)
        return self._load("child_id", [child.pk], f"first_seq <= {seq:d}", LONG_TEXTS)[-1]

    def of(self, parent: Session, where: str, texts: tuple[str, ...] = ()) -> list[SubagentExecution]:
        """The parent's tasks that match, oldest first. Of the long texts, only those named are loaded."""
        self.tx.flush(SubagentExecution)
        return self._load("parent_id", [parent.pk], where, [name for name in LONG_TEXTS if name not in texts])

    def of_child(self, parent: Session, child_id: int) -> list[SubagentExecution]:
        """One child's tasks, oldest first. There are none if it is not this parent's."""
        self.tx.flush(SubagentExecution)
        return self._load("child_id", [child_id], _belongs_to(parent), LONG_TEXTS)

    def of_workflow(
        self, script: Session, where: str, texts: tuple[str, ...] = ()
    ) -> list[SubagentExecution]:
        """Like `of`, for the tasks that a workflow gave."""
        self.tx.flush(SubagentExecution)
        return self._load(
            "workflow_id", [script.pk], where, [name for name in LONG_TEXTS if name not in texts]
        )

    def named(
        self, parent: Session, ids: Iterable[int], texts: tuple[str, ...] = ()
    ) -> list[SubagentExecution]:
        wanted = set(ids)
        self.tx.flush(SubagentExecution)
        without = [name for name in LONG_TEXTS if name not in texts]
        found = self._load("id", wanted, _belongs_to(parent), without) if wanted else []
        if unknown := wanted - {execution.pk for execution in found}:
            raise ToolError(f"You have no subagent with task_id {min(unknown)}. check_subagent lists yours.")
        return found

    def workflow(self, parent: Session, workflow_id: int) -> SubagentExecution:
        self.tx.flush(SubagentExecution)
        where = f"{_belongs_to(parent)} AND invocation_type = 'SCRIPT'"
        if found := self._load("id", [workflow_id], where, LONG_TEXTS):
            return found[0]
        raise ToolError(f"You have no workflow with workflow_id {workflow_id}. check_workflow lists yours.")

    def _load(self, column: str, values: Iterable[int], where: str, without: Iterable[str]) -> list:
        found = []
        for row in table(SubagentExecution).select(
            column, values, f"AND ({where}) AND rewound_by IS NULL ORDER BY id", tuple(without)
        ):
            known = self._by_id.setdefault(row.pk, row)
            if known is row:
                self.tx.track([row])
                if row.is_running:
                    self._latest.setdefault(row.child_id, row)
            else:
                known.__dict__ = row.__dict__ | known.__dict__
            found.append(known)
        return found


def _belongs_to(parent: Session) -> str:
    """A condition on rows that are found by id. Without the `+`, SQLite reads all the parent's tasks."""
    return f"+parent_id = {parent.pk:d}"
