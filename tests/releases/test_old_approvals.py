"""A member cannot approve the server's whole network through a question that 0.1.0 left open."""

import json
import os
import subprocess
import sys

UPGRADE = """
import json, django
django.setup()
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

old = MigrationExecutor(connection).migrate([("sessions_app", "0001_initial")]).apps
user = old.get_model("auth", "User").objects.create(username="bo", last_login=timezone.now())
for mode, reason in (
    ("CLOUD", "The command wants to use the network."),
    ("LOCAL", "The command wants to use the network."),
    ("CLOUD", "This session asks before each change and command."),
):
    session = old.get_model("sessions_app", "Session").objects.create(user=user, execution_mode=mode)
    old.get_model("sessions_app", "Approval").objects.create(
        session=session, root=session, tool_call_id="a", tool="shell", arguments={}, reason=reason
    )
executor = MigrationExecutor(connection)
executor.migrate(executor.loader.graph.leaf_nodes())

from sessions_app.models import Approval
print(json.dumps(list(Approval.objects.order_by("id").values_list("cause", "needs_admin", "question"))))
"""


def test_an_open_approval_for_the_servers_network_needs_an_admin_after_the_upgrade(tmp_path):
    variables = os.environ | {"RETINUE_HOME": str(tmp_path), "DJANGO_SETTINGS_MODULE": "config.settings"}
    variables.pop("RETINUE_DATABASE_URL", None)
    printed = subprocess.check_output([sys.executable, "-c", UPGRADE], env=variables)
    assert json.loads(printed) == [["network", True, "1"], ["network", False, "2"], ["ask_level", False, "3"]]
