"""Django's settings. docs/configuration.md describes the variables that they are made from."""

import hashlib
import logging
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from config import backends, environment, logs

PACKAGE = Path(__file__).resolve().parent
ASSETS = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent  # a wheel holds them inside

environment.check_library_variables()
HOME = environment.home()
HAS_USUAL_HOME = not environment.text("RETINUE_HOME")
SECRET_KEY = environment.secret_key()
DEBUG = False

DEFAULT_MODEL = environment.text("RETINUE_MODEL")
CONTEXT_WINDOW = environment.count("RETINUE_CONTEXT_WINDOW")
DRAIN_SECONDS = environment.drain_seconds()
MAX_REQUEST_BYTES = DATA_UPLOAD_MAX_MEMORY_SIZE = 16 << 20
MAX_UPLOAD_BYTES = 272 << 20  # the largest archive and a prompt, to one of UPLOAD_PATHS
UPLOAD_PATHS = frozenset({"/api/v1/sessions/from-archive"})
REQUESTS_PER_SECOND = environment.count("RETINUE_REQUESTS_PER_SECOND") or 5_000
FRAMES_PER_SECOND = environment.count("RETINUE_FRAMES_PER_SECOND") or 20_000
SOCKETS_PER_USER = environment.count("RETINUE_SOCKETS_PER_USER") or 10_000
SUBSCRIPTIONS_PER_SOCKET = environment.count("RETINUE_SUBSCRIPTIONS_PER_SOCKET") or 20_000
SLOW_CLIENT_SECONDS = environment.count("RETINUE_SLOW_CLIENT_SECONDS") or 30
DISK_QUOTA_GIB = environment.number("RETINUE_DISK_QUOTA_GIB", 50)
OPERATOR_HOSTS = environment.allowed_hosts()  # what every session's commands may reach
OIDC: Any = environment.oidc_provider()

# `run` sets this to the name of the worker inside it, which has queues of its own.
TIED_WORKER = environment.text("RETINUE_TIED_WORKER") or None
# `serve` tells its web process these two.
EXPECTED_WORKERS = int(environment.number("RETINUE_EXPECTED_WORKERS", 0))
LISTEN_HOST = environment.text("RETINUE_LISTEN_HOST") or "127.0.0.1"

PUBLIC_URL = environment.public_url()
IS_PRIVATE = not PUBLIC_URL and environment.is_loopback(LISTEN_HOST)  # only this machine can reach it
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", environment.bracketed(LISTEN_HOST)]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(environment.bracketed(urlsplit(PUBLIC_URL).hostname or ""))
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
elif not environment.is_loopback(LISTEN_HOST):
    ALLOWED_HOSTS = ["*"]  # there is no knowing by which name or address others reach this machine

SESSION_COOKIE_NAME = "retinue_session"  # all the servers on localhost share their cookies
if PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^metrics$"]  # probes come straight to the process
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # HSTS for subdomains, and preloading, would bind hosts that are not Retinue's.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

INSTALLED_APPS = [
    *([] if TIED_WORKER else ["unfold", "ninja"]),  # they only have pages, and are slow to import
    "django.contrib.admin.apps.SimpleAdminConfig",  # config.urls loads the pages, which workers never need
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_rq",
    "sessions_app",
    "subagents_app",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "config.web.outages.OutagePage",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "sessions_app.pages.policy.content_security_policy",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "config.web.language.EnglishAdminMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "config.urls"
ASGI_APPLICATION = "config.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LANGUAGE_COOKIE_NAME, LANGUAGE_COOKIE_AGE = "retinue_language", 365 * 24 * 3600
LOGIN_URL, LOGIN_REDIRECT_URL = "/login/", "/"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "UserAttributeSimilarity")
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS / "static"]
WHITENOISE_USE_FINDERS = True
UNFOLD = {
    "SITE_TITLE": "Retinue admin",
    "SITE_HEADER": "Retinue",
    "SITE_ICON": f"{STATIC_URL}logo.svg",
    "SITE_FAVICONS": [{"rel": "icon", "href": f"{STATIC_URL}logo.svg"}],
    "STYLES": [f"{STATIC_URL}admin-extra/admin.css"],
    "SCRIPTS": [f"{STATIC_URL}admin-extra/live.js"],
    "DASHBOARD_CALLBACK": "subagents_app.admin.dashboard.dashboard",
    "SIDEBAR": {"navigation": "subagents_app.admin.dashboard.sidebar"},
}

DATABASES = {"default": backends.database(HOME)}
REQUESTS_AT_ONCE = min(10, backends.pool_size() * 5 // 8)  # of one user, in one web process
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"

REDIS_URL = environment.redis_url()
_queue = {"URL": REDIS_URL, "SERIALIZER": "rq.serializers.JSONSerializer"}
RQ_QUEUES = {f"{name}-{TIED_WORKER}" if TIED_WORKER else name: _queue for name in ("main", "subagents")}
RQ = {"WORKER_CLASS": "sessions_app.jobs.worker.AgentWorker"}
# Redis's channels, unlike its keys, are common to all its numbered databases.
_installation = f"{DATABASES['default']['NAME']} {backends.redis_number(REDIS_URL)}"
CHANNEL_LAYERS = {
    "default": {
        "BACKEND": "sessions_app.store.layer.Layer",
        "CONFIG": {
            "hosts": [REDIS_URL],
            "prefix": f"retinue-{hashlib.sha256(_installation.encode()).hexdigest()[:8]}",
        },
    }
}

LOG_LEVEL = environment.text("RETINUE_LOG_LEVEL").upper() or "INFO"
if LOG_LEVEL not in logging.getLevelNamesMapping():
    raise environment.SetupError("RETINUE_LOG_LEVEL must be DEBUG, INFO, WARNING or ERROR.")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": logs.Formatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        **{name: {"level": LOG_LEVEL} for name in ("config", "sessions_app", "subagents_app")},
        "django": {"handlers": [], "level": "WARNING"},
        # A 4xx is the client's affair.
        "django.request": {"level": "ERROR", "filters": [logs.is_not_a_probe]},
        "django.security.DisallowedHost": {"filters": [logs.without_traceback]},
        "psycopg.pool": {"filters": [logs.RepeatFilter()]},
        "rq.worker": {"level": "WARNING"},
    },
}
