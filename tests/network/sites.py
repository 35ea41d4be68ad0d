"""Web servers on loopback, for commands and web_fetch to reach."""

from contextlib import asynccontextmanager

from aiohttp import web


class Site:
    """Answers `reached`, or with whatever function `pages` has for the path."""

    def __init__(self):
        self.requests, self.pages, self.port = [], {}, 0

    @property
    def host(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"http://{self.host}"

    def serve(self, path, **response):
        self.pages[path] = lambda body: web.Response(**response)

    def redirect(self, path, to):
        self.serve(path, status=302, headers={"Location": to})

    async def answer(self, request):
        self.requests.append(request)
        body = await request.content.read()
        return self.pages.get(request.path, lambda body: web.Response(text="reached"))(body)


@asynccontextmanager
async def running_site(tls=None):
    site = Site()
    runner = web.ServerRunner(web.Server(site.answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    site.port = runner.addresses[0][1]
    try:
        yield site
    finally:
        await runner.cleanup()
