"""A workflow's tab, and its parent's page, at any number of agents."""

import re

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from subagents_app.models import Workflow
from tests.admin.rows import family


def workflow_of(user, agents):
    """A main session and its workflow's session. The last agent has failed."""
    main = family(user, agents + 1)
    script = main.executions.order_by("id").first()
    main.executions.filter(pk=script.pk).update(invocation_type="SCRIPT")
    main.children.filter(pk=script.child_id).update(runs_script=True)
    main.executions.exclude(pk=script.pk).update(
        workflow=script.child, invocation_type="WORKFLOW", stage="a & b"
    )
    main.executions.filter(pk=main.executions.order_by("id").last().pk).update(status="FAILED", stage="Check")
    counts = {"most_agents": agents, "agents_started": agents}
    Workflow.objects.create(session=script.child, execution=script, script="1", **counts)
    return main, script.child


def test_queries_and_size_do_not_grow_with_the_agents(client, bo):
    def costs(main, workflow):
        for url in (
            main.get_absolute_url(),
            f"{main.get_absolute_url()}timeline/",
            workflow.get_absolute_url(),
        ):
            with CaptureQueriesContext(connection) as queries:
                page = client.get(url).text
            assert len(page) < 30_000 and page.count('class="tab"') == 2
            yield len(queries)

    assert list(costs(*workflow_of(bo, 20))) == list(costs(*workflow_of(bo, 1000)))


def test_failures_come_first_and_a_stage_keeps_its_pages(client, bo):
    _, workflow = workflow_of(bo, 30)
    url = workflow.get_absolute_url()
    assert re.findall(r"Review module (\d+)</span>", client.get(url).text.split('id="agents"')[1])[:2] == [
        "30",
        "1",
    ]
    staged = client.get(url, {"stage": "a & b"}).text
    assert "1–12 / 29" in staged and "?stage=a+%26+b&amp;page=2" in staged


def test_the_admin_shows_its_stages_and_leads_to_its_agents(admin_client, bo):
    main, workflow = workflow_of(bo, 5)
    url = reverse(
        "admin:subagents_app_subagentexecution_change", args=[main.executions.get(child=workflow).pk]
    )
    page = admin_client.get(url).text
    assert "Stage a &amp; b" in page and "4 completed" in page and "1 failed" in page
    agents = re.search(r'href="([^"]+)"[^>]*>5 started of at most 5', page)[1]
    assert admin_client.get(agents).context["cl"].result_count == 5
