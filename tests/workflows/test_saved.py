"""Scripts that are run by name: the workspace's own, and the examples."""

import json
import re

from tests.support.product import eventually
from tests.support.scenarios import commit_all, files, outputs, put
from tests.support.scripted_model import Reply
from tests.support.scripts import call, is_error, use
from tests.workflows.support import reports, start


def saved(name, **args):
    return call("run_workflow", name=name, title="Saved", most_agents=20, args=args)


async def result_of(api, model, name, **args):
    await api.answer(await start(api, model, saved(name, **args)), 90)
    [report] = reports(model)
    assert report["status"] == "COMPLETED", report
    return report["result"]


def task_of(turn):
    return next(message["content"] for message in turn.messages if message["role"] == "user")


async def test_a_script_as_windows_saves_it_is_found_and_listed(api, model, workspace):
    put(workspace, {".retinue/workflows/Double.PY": '\ufeffn = args["n"]\r\nn * 2\r\n'})
    listed, missing = await outputs(api, model, call("check_workflow"), saved("nothing"))
    assert json.loads(listed)["saved_scripts"].keys() == {"Double", "best_of", "migrate", "review"}
    assert is_error(missing) and await result_of(api, model, "double", n=21) == 42


async def test_the_text_that_was_approved_is_the_text_that_runs(api, model, workspace):
    put(workspace, {".retinue/workflows/mine.py": '"as shown"'})
    session = await start(api, model, saved("mine"), permission_level="ASK")
    [approval] = await eventually(lambda: api.items(session, "approvals"))
    assert approval["arguments"]["script"] == '"as shown"'
    put(workspace, {".retinue/workflows/mine.py": '"swapped"'})
    await api.post(f"/approvals/{approval['id']}", approve=True)
    await api.answer(session)
    assert reports(model)[0]["result"] == "as shown"


async def test_the_review_keeps_what_a_second_agent_confirms(api, model, workspace):
    put(workspace, {"src/a b.py": "", "src/c.py": ""})
    commit_all(workspace)

    async def reviewer(turn):
        if (task := task_of(turn)).startswith("Verify"):
            return Reply(json.dumps({"real": "true fault" in task, "why": "Read it."}))
        faults = ["true fault", "false alarm"] if "a b.py" in task else []
        return Reply(json.dumps([{"line": 1, "fault": fault} for fault in faults]))

    model.roles[""] = reviewer
    result = await result_of(api, model, "review", paths="src")
    assert [(each["path"], each["fault"]) for each in result["findings"]] == [("src/a b.py", "true fault")]
    assert (result["refuted"], result["unreviewed"]) == (1, [])


async def test_the_migration_lands_only_the_files_that_pass(api, model, workspace):
    put(workspace, {f"{name}.py": "old\n" for name in "abc"})
    commit_all(workspace)

    async def worker(turn):
        path = re.match(r"In (\S+),", task_of(turn))[1]
        edit = call(
            "edit_file", path=path, old_string="old", new_string="broken" if path == "b.py" else "new"
        )
        return Reply("Done.") if turn.step else use(edit)

    model.roles[""] = worker
    result = await result_of(
        api, model, "migrate", paths="*.py", change="Renew it.", check="! grep broken *.py"
    )
    assert (result["migrated"], list(result["failed"])) == (2, ["b.py"])
    assert [files(workspace)[f"{name}.py"] for name in "abc"] == ["new\n", "old\n", "new\n"]


async def test_best_of_merges_the_chosen_attempt_alone(api, model, workspace):
    commit_all(workspace)
    attempts = iter("123")

    async def agents(turn):
        if (task := task_of(turn)).startswith("Read each"):
            return Reply(
                json.dumps({"task_id": int(re.search(r"task_id (\d+).*\n.*try2", task)[1]), "why": "Best."})
            )
        if turn.step:
            return Reply(turn.results("write_file")[0])
        return use(call("write_file", path=f"try{next(attempts)}.txt", content="work\n"))

    model.roles[""] = agents
    result = await result_of(api, model, "best_of", task="Try.", n=3)
    assert result["merge"]["state"] == "MERGED" and sorted(files(workspace)) == ["note.txt", "try2.txt"]
