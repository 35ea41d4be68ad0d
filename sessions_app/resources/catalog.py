"""The models that an operator has set up."""

import os
from typing import Any, cast

from cryptography.fernet import InvalidToken
from django.conf import settings

from sessions_app.common.errors import Forbidden, Rejected
from sessions_app.llm.types import Endpoint
from sessions_app.models import ModelConfig

PROVIDERS = ("openai", "anthropic")
NO_MODEL = "No model is set up: set RETINUE_MODEL to openai:NAME or anthropic:NAME, or add one at /setup/."


def default_model() -> str:
    """Empty if there is none."""
    stored = ModelConfig.objects.order_by("-is_default", "-id").values_list("alias", flat=True)
    return settings.DEFAULT_MODEL or stored.first() or ""


def model_choices() -> list[str]:
    stored = ModelConfig.objects.order_by("-is_default", "-id").values_list("alias", flat=True)
    return [name for name in dict.fromkeys([settings.DEFAULT_MODEL, *stored]) if name]


def endpoint_of(config: ModelConfig) -> Endpoint:
    try:
        key = config.secret
    except InvalidToken:
        raise Rejected(f"The key of {config} was stored under another secret key: enter it again.") from None
    provider = cast(Any, config.provider)
    return Endpoint(
        provider, config.name, config.base_url, key, config.context_window, config.max_output_tokens
    )


def endpoint_for(model: str) -> Endpoint:
    """`model` is an alias, or PROVIDER:NAME for a provider that the environment sets up."""
    if not model:
        raise Rejected(NO_MODEL)
    if config := ModelConfig.objects.filter(alias=model).first():
        return endpoint_of(config)
    provider, _, name = model.partition(":")
    if provider not in PROVIDERS or not name:
        raise Rejected(f"The model {model!r} is not set up: use openai:NAME, anthropic:NAME or an alias.")
    prefix = provider.upper()
    base_url, key = (os.environ.get(f"{prefix}_{part}", "").strip() for part in ("BASE_URL", "API_KEY"))
    if not base_url and not key:
        raise Rejected(f"The model {model!r} needs {prefix}_API_KEY or {prefix}_BASE_URL in the environment.")
    return Endpoint(cast(Any, provider), name, base_url, key, settings.CONTEXT_WINDOW)


def require_usable(model: str, is_admin: bool) -> None:
    """Raise Forbidden if the model is not this user's to use, and Rejected if it is not set up."""
    if model and not is_admin and model not in (choices := model_choices()):
        offered = ", ".join(choices) or "none yet"
        raise Forbidden(f"Only an admin may use the model {model!r}. The models set up for you: {offered}.")
    endpoint_for(model)


def is_configured(model: str) -> bool:
    try:
        return bool(endpoint_for(model))
    except Rejected:
        return False
