"""A clone counts towards its user's disk quota."""

from tests.support.product import Client
from tests.support.scenarios import commit_all
from tests.support.serving import serving


async def test_a_clone_that_does_not_fit_is_refused_and_leaves_nothing(model, tmp_path, workspace):
    (workspace / "big").write_bytes(b"x" * (6 << 20))
    commit_all(workspace)
    async with serving(tmp_path, model, RETINUE_DISK_QUOTA_GIB=0.01) as server:
        admin = Client(server, await server.token("ada", admin=True))
        async with admin.http:
            first = await admin.start(None, repository=str(workspace))
            assert await admin.status("POST", "/sessions", repository=str(workspace)) == 413
            assert len([*server.home.glob("workspaces/*"), *server.home.glob("uploads/*")]) == 1
            await admin.status("DELETE", f"/sessions/{first}")
            await admin.start(None, repository=str(workspace))
