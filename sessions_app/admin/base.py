"""What the admin's pages have in common."""

import re
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from django.contrib import admin, messages
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.utils import unquote
from django.core.exceptions import BadRequest, PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from unfold.admin import ModelAdmin
from unfold.views import ChangeList

from sessions_app.common.errors import Rejected
from sessions_app.common.strings import Json, counted
from sessions_app.models.fields import cipher

from . import cells

LONGEST_SEARCH = 200
SHOWN_ONCE = "shown-once/"  # the page's path, and its key in the browser's session


class OneScanList(ChangeList):
    """A list that reads its table once for a filter. Django's reads it for the count and again for the page.

    An index for each filter would instead slow down every round of every agent.
    """

    page_num: int
    result_count: int
    full_result_count: int | None

    def get_results(self, request: HttpRequest) -> None:
        if self.queryset.query.where == self.root_queryset.query.where:
            super().get_results(request)
            self.full_result_count = self.result_count
            return
        try:
            ids = self._matches()
        except OverflowError as error:  # SQLite's, for a number that no id can be
            raise IncorrectLookupParameters from error
        self.paginator = Paginator(ids, self.list_per_page)
        page = self.paginator.get_page(self.page_num)
        rows = self.apply_select_related(self.root_queryset.filter(pk__in=page.object_list))
        self.result_list = rows.order_by(*self.queryset.query.order_by)
        self.page_num, self.result_count, self.multi_page = page.number, len(ids), page.has_other_pages()
        self.full_result_count, self.show_full_result_count = None, False
        self.show_admin_actions, self.can_show_all = True, False

    def _matches(self) -> list[Any]:
        ids = self.queryset.values_list("pk", flat=True)
        # Asked to sort by id, SQLite would walk the whole table even where an index finds the rows.
        return sorted(ids.order_by(), reverse=True) if set(ids.query.order_by) == {"-id"} else list(ids)


class ConditionFilter(admin.SimpleListFilter):
    conditions: ClassVar[dict[str, tuple[str, Callable[[], Q]]]]  # each with its label

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(value, label) for value, (label, _) in self.conditions.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        chosen = self.conditions.get(self.value() or "")
        return queryset.filter(chosen[1]()) if chosen else queryset


class AdminPage(ModelAdmin):
    """The base of every admin page. A button on a row's page runs one of the list's actions on that row."""

    list_per_page = 25
    list_max_show_all = 0  # live.js refreshes one page of rows
    show_facets = admin.ShowFacets.NEVER
    empty_value_display = cells.NOTHING

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        if "%00" in request.get_full_path():  # PostgreSQL refuses even to compare it
            raise BadRequest("The address holds a NUL.")
        return super().get_queryset(request)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        secret = lookup.startswith(("password", "sealed", "digest", "base_url"))
        return not secret and super().lookup_allowed(lookup, value, request)

    def render_change_form(self, request: HttpRequest, context: Json, *args: Any, **kwargs: Any) -> Any:
        context |= {"show_save_and_continue": False, "show_save_and_add_another": False}
        return super().render_change_form(request, context, *args, **kwargs)

    def response_action(self, request: HttpRequest, queryset: QuerySet) -> Any:
        response = super().response_action(request, queryset)
        # Django returns to the list. A button on a row's page returns there, if the row is still there.
        if "from_row" in request.POST and getattr(response, "url", "") == request.get_full_path():
            row = self.get_object(request, request.POST[admin.helpers.ACTION_CHECKBOX_NAME])
            return redirect(cells.row_url(self.model, row.pk)) if row else response
        return response

    def apply(self, request: HttpRequest, rows: Iterable[Any], act: Callable[[Any], Any], done: str) -> None:
        """Act on each row, and say what came of it."""
        count, refusals = 0, set()
        for row in rows:
            try:
                act(row)
            except Rejected as refusal:
                refusals.add(str(refusal))
            else:
                self.log_change(request, row, f"{done}.")
                count += 1
        for why in sorted(refusals):
            messages.warning(request, why)
        if count:
            messages.success(request, f"{done} {counted(count, self.opts.verbose_name)}.")
        elif not refusals:
            messages.warning(
                request, f"Nothing was {done.lower()}: what you chose is not in a state for that."
            )

    def get_urls(self) -> list[URLPattern]:
        return [path(SHOWN_ONCE, self.admin_site.admin_view(self._shown_once_view)), *super().get_urls()]

    def show_once(self, request: HttpRequest, title: str, secret: str, use: str) -> HttpResponse:
        """Redirect to a page that shows a new secret, so that reloading it makes no second one."""
        request.session[SHOWN_ONCE] = [title, cipher().encrypt(secret.encode()).decode(), use]
        return redirect(cells.list_url(self.model) + SHOWN_ONCE)

    def _shown_once_view(self, request: HttpRequest) -> HttpResponse:
        if SHOWN_ONCE not in request.session:
            messages.info(request, "That was shown once, and cannot be shown again.")
            return redirect(cells.list_url(self.model))
        title, sealed, use = request.session.pop(SHOWN_ONCE)
        return self.page(
            request, "shown_once", title=title, secret=cipher().decrypt(sealed).decode(), use=use
        )

    def page(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        request.current_app = self.admin_site.name
        common = self.admin_site.each_context(request) | {"opts": self.opts}
        return TemplateResponse(request, f"admin/{template}.html", common | context)


class Record(AdminPage):
    """A page for rows that have no form, and that only actions may change."""

    list_fullwidth = True
    show_full_result_count = False
    record_template = "record"
    searched_ids: tuple[str, ...] = ()  # the columns that a number in the search box may name

    def describe(self, request: HttpRequest, row: Any) -> Json:
        """The page's `facts`, and any `texts` and `buttons`. It refreshes itself if it is `live`."""
        raise NotImplementedError

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return OneScanList

    def get_search_results(self, request: HttpRequest, rows: QuerySet, term: str) -> tuple[QuerySet, bool]:
        found, repeats = super().get_search_results(request, rows, term[:LONGEST_SEARCH])
        if number := re.fullmatch(r"#?([0-9]{1,18})", term.strip()):
            for column in self.searched_ids:
                found |= rows.filter(**{column: number[1]})
        return found, repeats

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().changelist_view(request, {"title": self.opts.verbose_name_plural.capitalize()})

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method == "POST" or not self.has_view_permission(request):
            raise PermissionDenied
        row = self.get_object(request, unquote(object_id))
        if row is None:
            messages.warning(request, f"That {self.opts.verbose_name} is gone.")
            return redirect(cells.list_url(self.model))
        context = {"original": row, "title": str(row), "deletable": self.has_delete_permission(request, row)}
        return self.page(request, self.record_template, **context, **self.describe(request, row))
