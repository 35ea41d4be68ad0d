from django.contrib.auth.views import LogoutView
from django.urls import include, path
from django.views.i18n import set_language

from . import account, drafts, home, news, openid_connect, session_settings, setup, sidebar, sign_in

urlpatterns = [
    path("", home.home, name="home"),
    path("sidebar/", sidebar.sidebar, name="sidebar"),
    path("draft/", drafts.draft),
    path("sessions/<int:session_id>/news/", news.news),
    path("sessions/<int:session_id>/settings/", session_settings.settings_dialog),
    path("sessions/<int:session_id>/carry-out/", session_settings.carry_out),
    path("sessions/<int:session_id>/switch-model/", session_settings.switch_model),
    path("", include("sessions_app.pages.publishing")),
    path("login/", sign_in.SignIn.as_view(), name="sign_in"),
    path("logout/", LogoutView.as_view(next_page="sign_in"), name="sign_out"),
    path("admin/login/", sign_in.admin_sign_in),
    path("link/<str:secret>/", sign_in.open_link),
    path("oidc/start/", openid_connect.start, name="oidc_start"),
    path("oidc/callback/", openid_connect.callback, name="oidc_callback"),
    path("language/", set_language, name="set_language"),
    path("setup/", setup.setup, name="setup"),
    path("tokens/", account.tokens, name="tokens"),
    path("tokens/<int:token_id>/revoke/", account.revoke_token, name="revoke_token"),
    path("password/", account.password, name="password"),
]
