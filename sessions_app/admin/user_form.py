"""The form that adds or changes a user."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth import password_validation
from django.contrib.auth.models import User
from django.db.models import BigIntegerField, Q
from django.utils.crypto import salted_hmac
from unfold import widgets

from sessions_app.actions.accounts import similar_username
from sessions_app.models import DailyBudget, Mode, Permission, Session, SessionType
from sessions_app.models.disk import DiskQuota

from .write_only import secret_field

LISTED_SESSIONS = 10


class UserForm(forms.ModelForm):
    editor: Any  # the admin who is filling it in

    new_password = secret_field("Empty leaves it as it is. A user without one signs in by a one-time link.")
    daily_token_budget = forms.IntegerField(
        required=False,
        min_value=0,
        max_value=BigIntegerField.MAX_BIGINT,
        widget=widgets.UnfoldAdminIntegerFieldWidget,
        help_text="Counted from midnight UTC. Empty for no limit.",
    )
    daily_dollar_budget = forms.FloatField(
        required=False,
        min_value=0,
        max_value=1e9,
        widget=widgets.UnfoldAdminDecimalFieldWidget,
        help_text="Counts only calls whose price is known. Empty for no limit.",
    )
    disk_quota = forms.FloatField(
        required=False,
        min_value=0,
        max_value=1e9,
        widget=widgets.UnfoldAdminDecimalFieldWidget,
        help_text=f"In GiB, for all their workspaces together. Empty for {settings.DISK_QUOTA_GIB:g}.",
    )
    version = forms.CharField(required=False, widget=forms.HiddenInput)  # of the user, when the page was made

    class Meta:
        model = User
        fields = ("username", "is_active", "is_staff")
        labels = {"is_staff": "Admin"}
        help_texts = {
            "is_active": "Turning this off stops their sessions, and locks out their browsers and tokens.",
            "is_staff": "Admins use these pages, and may run commands on the server without a sandbox.",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            budget = DailyBudget.objects.filter(user=self.instance).first()
            quota = DiskQuota.objects.filter(user=self.instance).first()
            self.initial["daily_token_budget"] = budget and budget.tokens
            self.initial["daily_dollar_budget"] = budget and budget.dollars
            self.initial["disk_quota"] = quota and quota.gibibytes
            stored = repr([sorted(self.initial.items()), self.instance.password])
            self.initial["version"] = salted_hmac("user form", stored, algorithm="sha256").hexdigest()

    def clean_username(self) -> str:
        name = User.normalize_username(self.cleaned_data["username"])
        if name != self.instance.username and (other := similar_username(name, self.instance)):
            raise forms.ValidationError(f"The user {other} already exists.")
        return name

    def clean_new_password(self) -> str:
        if password := self.cleaned_data["new_password"]:
            # The instance does not have the name from this form yet.
            named = User(username=self.cleaned_data.get("username", ""))
            password_validation.validate_password(password, named)
        return password

    def clean(self) -> None:
        super().clean()
        if self.cleaned_data.get("version") not in ("", self.initial.get("version")):
            raise forms.ValidationError(
                "This user has been changed since you opened the page, so nothing was saved. Open it again."
            )
        for switch in ("is_active", "is_staff"):
            if self.instance == self.editor and not self.cleaned_data.get(switch):
                self.add_error(switch, "You would lock yourself out. Another admin can do this.")
        member = self.cleaned_data.get("is_active") and not self.cleaned_data.get("is_staff")
        if self.instance.pk and member and {"is_active", "is_staff"} & set(self.changed_data):
            self._refuse_leftover_rights()

    def save_limits(self, user: User) -> None:
        names = "daily_token_budget", "daily_dollar_budget", "disk_quota"
        tokens, dollars, quota = (self.cleaned_data[name] for name in names)
        DailyBudget.objects.filter(user=user).delete()
        if (tokens, dollars) != (None, None):
            DailyBudget.objects.create(user=user, tokens=tokens, dollars=dollars)
        DiskQuota.objects.filter(user=user).delete()
        if quota is not None:
            DiskQuota.objects.create(user=user, gibibytes=quota)

    def _refuse_leftover_rights(self) -> None:
        """Refuse to make a member of someone with an admin's sessions, as those would keep their rights."""
        own = Session.objects.filter(user=self.instance, type=SessionType.MAIN, execution_mode=Mode.CLOUD)
        privileged = own.filter(Q(permission_level=Permission.FULL) | Q(owns_workspace=False)).order_by("id")
        if ids := [f"#{pk}" for pk in privileged.values_list("id", flat=True)[:LISTED_SESSIONS]]:
            self.add_error(
                "is_staff",
                f"They have sessions with a server folder or no sandbox, such as {', '.join(ids)}. "
                "Only an admin may have those: delete them first, or deactivate the user instead.",
            )
