"""Programs other than git, in the sandbox of someone with an ordinary set-up at work."""

import ssl

from aiohttp import web

from tests.support.product import eventually
from tests.support.scenarios import by_hand, shell
from tests.support.scripts import last, script


async def test_a_command_with_the_network_trusts_the_users_certificates(alone, model, tmp_path):
    names = "-subj /CN=office -addext subjectAltName=IP:127.0.0.1"
    by_hand(f"openssl req -x509 -newkey rsa:2048 -nodes -keyout office.key -out office.pem {names}", tmp_path)
    alone.server.env |= dict.fromkeys(("SSL_CERT_FILE", "CURL_CA_BUNDLE"), f"{tmp_path}/office.pem")
    await alone.server.start()

    async def answer(request):
        return web.Response(text="reached")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "office.pem", tmp_path / "office.key")
    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
        host = f"127.0.0.1:{runner.addresses[0][1]}"
        direct = shell(f"curl -sS --noproxy '*' https://{host}/", network=True)
        script(model, "lead", direct, shell(f"curl -sS https://{host}/", hosts=[host]))
        session = await alone.start("[[lead]]")
        for _ in range(2):
            [approval] = await eventually(lambda: alone.items(session, "approvals"))
            await alone.post(f"/approvals/{approval['id']}", approve=True)
        await alone.answer(session)
    finally:
        await runner.cleanup()
    assert last(model, "lead").results("shell") == ["reached\n[exit code 0]"] * 2
