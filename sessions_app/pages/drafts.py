"""Renders a reply that is still streaming, with the renderer that will show it once it is saved."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_POST

from .common import signed_in
from .markdown import LONGEST, render_streamed, with_controls


@signed_in
@require_POST
def draft(request: HttpRequest) -> HttpResponse:
    streamed = render_streamed(request.body.decode(errors="replace")[:LONGEST])
    html = {"settled": with_controls(streamed.settled), "rest": with_controls(streamed.rest)}
    return JsonResponse({"settled_text": streamed.settled_text, **html})
