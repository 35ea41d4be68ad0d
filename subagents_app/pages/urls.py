from django.urls import include, path

from . import changes, fragments
from .session import session_page

of_session = [
    path("", session_page, {"view": "conversation"}, name="conversation"),
    path("changes/", session_page, {"view": "changes"}, name="changes"),
    path("timeline/", session_page, {"view": "timeline"}, name="timeline"),
    path("earlier/", fragments.earlier),
    path("diffs/", changes.file_diffs),
    path("undo-preview/", changes.undo_preview),
    path("messages/<int:message_id>/", fragments.whole_message),
    path("messages/<int:message_id>/reasoning/", fragments.reasoning),
    path("messages/<int:message_id>/steps/", fragments.more_steps),
    path("messages/<int:message_id>/steps/<int:index>/", fragments.step),
]
urlpatterns = [
    path("sessions/<int:session_id>/", include(of_session)),
    path("diffs/<int:change_id>/", changes.whole_diff, name="whole_diff"),
    path("previews/<int:approval_id>/", fragments.whole_preview, name="whole_preview"),
]
