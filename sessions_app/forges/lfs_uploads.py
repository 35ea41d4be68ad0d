"""Uploading the contents of Git LFS files, which a push leaves out."""

from pydantic import BaseModel, ValidationError

from sessions_app.common.errors import Conflict

from .remotes import Remote, origin_of
from .web_calls import call_forge

MEDIA_TYPE = "application/vnd.git-lfs+json"
BATCH = 100


class LfsAction(BaseModel):
    href: str
    header: dict[str, str] | None = None


class LfsObject(BaseModel):
    oid: str
    actions: dict[str, LfsAction] | None = None  # none if the server has it already
    error: dict[str, object] | None = None


class LfsBatch(BaseModel):
    objects: list[LfsObject]


async def upload_large_files(remote: Remote, contents: dict[str, bytes]) -> None:
    """Give the remote's LFS server those of these contents, by object id, that it lacks."""
    if not remote.is_web:
        raise Conflict("The work holds Git LFS files, which can be published only to an http or https URL.")
    address = f"{remote.url.removesuffix('.git')}.git/info/lfs/objects/batch"
    as_json = {"Accept": MEDIA_TYPE, "Content-Type": MEDIA_TYPE}
    listed = [{"oid": oid, "size": len(content)} for oid, content in contents.items()]
    for start in range(0, len(listed), BATCH):
        asked = {"operation": "upload", "transfers": ["basic"], "objects": listed[start : start + BATCH]}
        answer = await call_forge(
            "POST", address, remote.widest, headers=as_json | remote.authorization, json=asked
        )
        try:
            objects = LfsBatch.model_validate(answer).objects
        except ValidationError:
            raise Conflict("The repository's Git LFS server gave an answer that cannot be read.") from None
        for each in objects:
            if each.error or each.oid not in contents:
                raise Conflict(f"The repository's Git LFS server refused a file: {str(each.error)[:300]}")
            content, actions = contents[each.oid], each.actions or {}
            if upload := actions.get("upload"):
                headers = {"Content-Type": "application/octet-stream"} | _headers(remote, upload)
                await call_forge("PUT", upload.href, remote.widest, headers=headers, data=content)
            if verify := actions.get("verify"):
                sent = {"oid": each.oid, "size": len(content)}
                headers = as_json | _headers(remote, verify)
                await call_forge("POST", verify.href, remote.widest, headers=headers, json=sent)


def _headers(remote: Remote, action: LfsAction) -> dict[str, str]:
    """The server may send an upload to another host, which must not get the user's login."""
    is_own = action.href.startswith(f"{origin_of(remote.url)}/")
    given = {name.title(): value for name, value in (action.header or {}).items()}
    given.pop("Transfer-Encoding", None)  # the length is known
    return (remote.authorization if is_own else {}) | given
