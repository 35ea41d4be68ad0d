"""A reply with very many reads takes little of the writer, which all users share."""

from tests.support.scripts import call, last, script
from tests.support.serving import run_in


async def test_reads_that_fail_share_their_commits(api, model, server):
    script(model, "reader", [call("read_file", path=f"missing-{number}") for number in range(300)])
    session = await api.start("[[reader]]")
    await api.answer(session)
    assert len(last(model, "reader").results("read_file")) == 300
    assert 0 < int(await run_in(server, f"print(Session.objects.get(pk={session}).step)")) < 20
