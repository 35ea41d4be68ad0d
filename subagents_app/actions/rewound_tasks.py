"""What a rewind of their parent does to tasks and children. Needs the parent's lock."""

from django.db.models import Min, Q

from sessions_app.actions import rewound_history
from sessions_app.actions.messages import receive
from sessions_app.models import Message, Role, Session
from sessions_app.models.rewinds import Rewind
from sessions_app.store.tx import Tx
from subagents_app.models import SubagentExecution

from .delivery import LISTED_IN_NOTICE


def take_out(tx: Tx, parent: Session, rewind: Rewind, message: Message) -> None:
    """Take out the tasks that were given after the message. A child that had none before it goes too."""
    replies = Message._base_manager.filter(session_id=parent.pk, rewound_by=rewind.pk, role=Role.ASSISTANT)
    rounds = replies.exclude(rewound_position=None).aggregate(first=Min("round"))
    if (first_round := 0 if message.position == 0 else rounds["first"]) is not None:
        given = parent.executions.filter(workflow=None, parent_round__gte=first_round)
        later = parent.executions.filter(Q(pk__in=given) | Q(workflow__in=given.values("child_id")))
        later.update(rewound_by=rewind.pk)
    taken_out = SubagentExecution._base_manager.filter(parent_id=parent.pk, rewound_by=rewind.pk)
    first_seqs = dict(taken_out.values_list("child_id").annotate(Min("first_seq")))
    last_tasks = dict(parent.executions.order_by("id").values_list("child_id", "id"))
    tx.lock(first_seqs)
    for child in map(tx.session, first_seqs):
        if child.pk in last_tasks:
            rewound_history.cut(tx, child, rewind, child.messages.get(seq=first_seqs[child.pk]))
            child.task_number = last_tasks[child.pk]
        else:
            child.rewound_by = rewind.pk
    _count_unread(parent)
    _tell_of_those_then_at_work(tx, parent, message)


def put_back(tx: Tx, parent: Session, rewind: Rewind) -> None:
    SubagentExecution._base_manager.filter(parent_id=parent.pk, rewound_by=rewind.pk).update(rewound_by=None)
    parent.children.filter(rewound_by=rewind.pk).update(rewound_by=None)
    _count_unread(parent)


def _count_unread(parent: Session) -> None:
    parent.unread_results = parent.executions.filter(unread=True, workflow=None).count()


def _tell_of_those_then_at_work(tx: Tx, parent: Session, message: Message) -> None:
    """The model's history now ends with these still running, so it would wait for them."""
    tasks = parent.executions.filter(workflow=None, ended_at__gte=message.created_at).only("title")
    if labels := [task.label for task in tasks.order_by("id")[:LISTED_IN_NOTICE]]:
        notice = (
            f"[Retinue] The user has gone back to this point, when these were at work: {', '.join(labels)}. "
            "None is running now. What they changed after this point has been undone, so check the files."
        )
        receive(tx, parent, notice, shown=False)
