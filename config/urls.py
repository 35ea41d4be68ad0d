from django.contrib import admin
from django.urls import path
from django.views.decorators.csrf import csrf_exempt

from .api import api, no_such_route
from .health import healthz

urlpatterns = [
    path("healthz", healthz),
    path("api/v1/", api.urls),
    path("api/v1/<path:rest>", csrf_exempt(no_such_route)),
    path("admin/", admin.site.urls),
]
