from django.urls import include, path
from django.views.decorators.csrf import csrf_exempt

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
    path("admin/", admin.site.urls),
]
