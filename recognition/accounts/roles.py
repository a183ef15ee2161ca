"""The roles and their permissions."""

from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from django.core.exceptions import PermissionDenied
from django.db.models import TextChoices
from django.http import HttpResponseBase
from django.utils.translation import gettext_lazy as _

Parameters = ParamSpec("Parameters")
Response = TypeVar("Response", bound=HttpResponseBase)


class Role(TextChoices):
    VIEWER = "viewer", _("Viewer")
    GUARD = "guard", _("Guard")
    CASHIER = "cashier", _("Cashier")
    REVIEWER = "reviewer", _("Reviewer")
    ANNOTATOR = "annotator", _("Annotator")
    ADMINISTRATOR = "administrator", _("Administrator")


class Permission(StrEnum):
    VIEW_HISTORY = "see_history"
    OPERATE_GATE = "work_gate"
    TAKE_PAYMENTS = "take_payments"
    REVIEW = "review"
    ANNOTATE = "annotate"
    ADMINISTER = "administer"


ROLE_PERMISSIONS: dict[str, set[Permission]] = {
    Role.VIEWER: {Permission.VIEW_HISTORY},
    Role.GUARD: {Permission.VIEW_HISTORY, Permission.OPERATE_GATE},
    Role.CASHIER: {Permission.VIEW_HISTORY, Permission.OPERATE_GATE, Permission.TAKE_PAYMENTS},
    Role.REVIEWER: {Permission.VIEW_HISTORY, Permission.OPERATE_GATE, Permission.REVIEW},
    Role.ANNOTATOR: {Permission.ANNOTATE},
    Role.ADMINISTRATOR: set(Permission),
}


def require_permission(
    *any_of: Permission,
) -> Callable[[Callable[Concatenate[Any, Parameters], Response]], Callable[Concatenate[Any, Parameters], Response]]:
    """Returns a view decorator that raises PermissionDenied unless the user has a permission in `any_of`."""

    def decorate_view(
        view: Callable[Concatenate[Any, Parameters], Response],
    ) -> Callable[Concatenate[Any, Parameters], Response]:
        @wraps(view)
        def check_permission(request: Any, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Response:
            if request.user.permissions.isdisjoint(any_of):
                raise PermissionDenied
            return view(request, *args, **kwargs)

        return check_permission

    return decorate_view
