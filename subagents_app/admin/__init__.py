"""The whole admin: importing this registers the pages of both apps."""

from django.contrib.admin import site

from . import executions

__all__ = ["executions", "site"]
