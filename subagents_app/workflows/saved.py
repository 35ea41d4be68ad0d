"""Finds a script by name: the workspace's own, or else one of the examples that come with Retinue."""

from functools import cache
from pathlib import Path

from sessions_app.agent.workspace_client import WorkspaceClient
from sessions_app.common.errors import ToolError
from sessions_app.workspace.operations.saved_workflows import FOLDER, saved_workflow, saved_workflow_names
from sessions_app.workspace.types import WorkspaceError


@cache
def examples() -> dict[str, str]:
    return {path.stem: path.read_text() for path in sorted(Path(__file__).with_name("examples").glob("*.py"))}


async def find_script(workspace: WorkspaceClient, key: str, name: str) -> str:
    name = name.rpartition("/")[2].removesuffix(".py")
    try:
        script = await workspace.perform(f"{key}-script", saved_workflow, name=name) or examples().get(
            name.lower()
        )
    except WorkspaceError as error:
        raise ToolError(str(error)) from None
    if not script:
        raise ToolError(f"There is no script {name!r} in {FOLDER}/. check_workflow() lists the saved ones.")
    return script


async def list_scripts(workspace: WorkspaceClient, key: str) -> dict[str, str]:
    """Each script's name, with what an example does or where the workspace's own can be read."""
    try:
        own = await workspace.perform(f"{key}-scripts", saved_workflow_names)
    except WorkspaceError:
        own = []
    described = {name: " ".join(text.split('"""')[1].split()) for name, text in examples().items()}
    return described | {name: f"{FOLDER}/{name}.py" for name in own}
