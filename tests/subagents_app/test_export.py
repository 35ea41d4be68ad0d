"""A transcript leaves as Markdown or JSON, with its children's."""

from markdown_it import MarkdownIt

from tests.support.scripts import call, lead, script, spawn


async def test_both_formats_hold_the_family(api, model, workspace):
    (workspace / "notes.md").write_text("```\n# not a heading\n````\n")
    script(model, "reader", call("read_file", path="notes.md"))
    lead(model, spawn("reader", title="<b>Read</b> *it*"))
    await api.answer(session := await api.start("[[lead]] 你好", title="Top"))

    exported = await api.call("GET", f"/sessions/{session}/export?format=json")
    [child] = exported["children"]
    assert exported["messages"] == await api.items(session, "messages")
    assert child["messages"] == await api.items(child["session"]["id"], "messages")

    async with api.http.get(f"/api/v1/sessions/{session}/export?format=markdown") as response:
        assert response.headers["Content-Disposition"] == f'attachment; filename="session-{session}.md"'
        html = MarkdownIt().render(await response.text())
    assert html.count("<h1>") == 2 and "&lt;b&gt;Read&lt;/b&gt; *it*</h1>" in html
    assert "你好" in html and "# not a heading" in html and "RESULT()" in html
    assert await api.status("GET", f"/sessions/{session}/export?format=pdf") == 422
