import base64
import hashlib
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import orjson
from cryptography.fernet import Fernet
from django.conf import settings
from django.db import models

from sessions_app.common.strings import storable, to_json

T = TypeVar("T")


class Text(models.TextField):
    """Takes any text at all, in a row or a query."""

    def get_prep_value(self, value: Any) -> Any:
        return storable(value) if isinstance(value, str) else super().get_prep_value(value)


class JsonText(models.Field, Generic[T]):
    """JSON kept as text. `jsonb` refuses NUL, and reorders keys, which would change a stored request."""

    if TYPE_CHECKING:

        def __get__(self, instance: Any, owner: Any) -> T: ...  # type: ignore[override]

        def __set__(self, instance: Any, value: T) -> None: ...  # type: ignore[override]

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else orjson.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else to_json(value)


def cipher() -> Fernet:
    key = hashlib.sha256(f"stored secrets:{settings.SECRET_KEY}".encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))
