"""Every address that the server answers."""

from django.http import Http404
from django.urls import include, path
from django.views.decorators.csrf import csrf_exempt
from django.views.defaults import page_not_found
from django.views.generic import RedirectView

from config.web.api import api, bad_request, no_such_route
from config.web.health import healthz
from config.web.metrics import metrics
from subagents_app import admin

handler400 = bad_request
urlpatterns = [
    path("healthz", healthz),
    path("metrics", metrics),
    path("api/v1/", api.urls),
    path("api/v1/<path:rest>", csrf_exempt(no_such_route)),
    path("", include("subagents_app.pages.urls")),
    path("", include("sessions_app.pages.urls")),  # first, as it takes /admin/login/
    # Of the admin's built-in pages, the first has no throttle, and the second needs what no model here has.
    path("admin/password_change/", RedirectView.as_view(pattern_name="password")),
    path("admin/r/<path:rest>", lambda request, rest: page_not_found(request, Http404())),
    path("admin/", admin.site.urls),
]
