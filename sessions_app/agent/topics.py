"""The parts of a prompt that can change during a session, each under a name, so that one can be told anew."""

import hashlib

from sessions_app.llm.types import ToolSpec
from sessions_app.models import Session
from sessions_app.models.formats import BriefingFacts

from . import catalog_lists, prompts

PERMISSIONS = "permissions"
FILE = "file:"  # followed by an instruction file's path


def permission_topic(session: Session, level: str, facts: BriefingFacts) -> dict[str, str]:
    has_sandbox, parent_asks = facts["survey"]["has_sandbox"], facts.get("asks", False)
    return {
        PERMISSIONS: prompts.permission_text(
            prompts.Limits(level, has_sandbox, session.unattended, parent_asks)
        )
    }


def setup_topics(facts: BriefingFacts, tools: list[ToolSpec], instructions: dict[str, str]) -> dict[str, str]:
    """The lists and the instructions of an agent, as its model reads them."""
    catalog = facts.get("catalog", [])
    topics = {
        "roles": catalog_lists.roles_text(catalog),
        "skills": catalog_lists.skills_text(catalog),
        "MCP tools": catalog_lists.tools_text(catalog, {spec["name"] for spec in tools}),
        "MCP servers' advice": catalog_lists.server_advice_text(facts.get("mcp_instructions", {})),
        **{FILE + path: prompts.instructions_text(path, text) for path, text in instructions.items()},
    }
    return {name: text for name, text in topics.items() if text}


def fingerprints(topics: dict[str, str]) -> dict[str, str]:
    return {name: hashlib.blake2b(text.encode(), digest_size=8).hexdigest() for name, text in topics.items()}
