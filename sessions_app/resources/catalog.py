"""The models that an operator has set up."""

import os

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.db.models import QuerySet

from sessions_app.common.errors import Forbidden, Rejected
from sessions_app.llm.formats.table import PREFIXES
from sessions_app.llm.providers import PROVIDERS, usual_format
from sessions_app.llm.types import Endpoint, Prices
from sessions_app.models import ModelConfig

NO_MODEL = "No model is set up: set RETINUE_MODEL to openai:NAME or anthropic:NAME, or add one at /setup/."


def default_model() -> str:
    """RETINUE_MODEL, else the stored model that is marked as the default, else the oldest, else nothing."""
    return settings.DEFAULT_MODEL or _aliases().first() or ""


def model_choices() -> list[str]:
    """The models that every user may use, with the default first."""
    return [name for name in dict.fromkeys([settings.DEFAULT_MODEL, *_aliases()]) if name]


def _aliases() -> QuerySet[ModelConfig, str]:
    return ModelConfig.objects.order_by("-is_default", "id").values_list("alias", flat=True)


def endpoint_of(config: ModelConfig) -> Endpoint:
    try:
        key, headers = config.secret, config.extra_headers
    except InvalidToken:
        raise Rejected(
            f"The key or headers of {config} were stored under another secret key: enter them again."
        ) from None
    base_url = config.base_url.strip() or PROVIDERS[config.provider].base_url
    prices = None
    if config.input_price is not None and config.output_price is not None:
        prices = Prices(
            config.input_price, config.output_price, config.cache_read_price, config.cache_write_price
        )
    return Endpoint(
        format=config.format or usual_format(config.provider, base_url),
        name=config.name,
        base_url=base_url,
        api_key=key,
        context_window=config.context_window,
        max_output_tokens=config.max_output_tokens,
        effort=config.effort,
        sees_pictures=not config.text_only,
        extra_headers=tuple(headers.items()),
        extra_body=config.extra_body,
        prices=prices,
    )


def endpoint_for(model: str) -> Endpoint:
    """The endpoint of an alias, or of PREFIX:NAME at a provider that the environment sets up."""
    if not model:
        raise Rejected(NO_MODEL)
    if config := ModelConfig.objects.filter(alias=model).first():
        return endpoint_of(config)
    prefix, _, name = model.partition(":")
    if prefix not in PREFIXES or not name:
        raise Rejected(
            f"The model {model!r} is not set up: use openai:NAME, anthropic:NAME, openai-responses:NAME, "
            "openai-chat:NAME or an alias."
        )
    provider, format = PREFIXES[prefix]
    variables = (f"{provider.upper()}_API_KEY", f"{provider.upper()}_BASE_URL")
    key, base_url = (os.environ.get(variable, "").strip() for variable in variables)
    if not base_url and not key:
        raise Rejected(f"The model {model!r} needs {' or '.join(variables)} in the environment.")
    base_url = base_url or PROVIDERS[provider].base_url
    return Endpoint(format or usual_format(provider, base_url), name, base_url, key, settings.CONTEXT_WINDOW)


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
