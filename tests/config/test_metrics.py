import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.support.scripts import held, lead, spawn


async def scrape(client):
    async with client.http.get("/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


async def test_the_metrics_follow_the_work(api, model):
    gates = held(model)
    lead(model, spawn("held:a"), spawn("held:b"))
    session = await api.start("[[lead]]")
    await api.parked(session)
    figures = await scrape(api)
    assert figures["retinue_sessions", "WAITING_SUBAGENTS"] == 1
    assert figures["retinue_executions", "RUNNING"] == 2
    assert figures["retinue_workers",] == figures["retinue_redis_up",] == 1

    gates["a"].set()
    gates["b"].set()
    await api.answer(session)
    figures = await scrape(api)
    assert (figures["retinue_executions", "RUNNING"], figures["retinue_executions", "COMPLETED"]) == (0, 2)
    assert figures["retinue_tokens_total", "openai:scripted", "prompt"] == 100 * len(model.turns)
    assert figures["retinue_queued_jobs", "main"] == figures["retinue_queue_wait_seconds",] == 0


async def test_only_an_admins_token_opens_them(server, member):
    async with member.http.get("/metrics") as response:
        assert response.status == 403
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        async with aiohttp.request("GET", f"{server.url}/metrics", headers=headers) as response:
            assert response.status == 401
