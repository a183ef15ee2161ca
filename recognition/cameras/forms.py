"""The camera settings form. Passwords are write-only."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from recognition.cameras.directory_watcher import list_watched_directories, overlaps_data_directory
from recognition.models import Camera, Feed
from recognition.models.feed import PASSWORD_PLACEHOLDER
from recognition.video.zones import Polygon

URL_SCHEMES: dict[str, tuple[str, ...]] = {Feed.Kind.STREAM: ("rtsp", "rtsps"), Feed.Kind.SNAPSHOT: ("http", "https")}
FEED_FIELDS = ["kind", "address", "user", "password", "seconds", "deletes_files", "is_on"]
MAX_ZONES, MAX_ZONE_VERTICES = 20, 20
# Matches up to the last @, because a pasted password can contain any character.
_USERINFO_PATTERN = re.compile(r"^((?:\w+:/+)?)([^:/]*)(?::(.*))?@(?=[^@]*$)", re.DOTALL)
_QUERY_PASSWORD_PATTERN = re.compile(
    r"((?:password|passwd|pwd|pass?|psw|[?&]pw?|token|auth|secret|key)=)((?:(?!_channel=)[^&;])+)", re.IGNORECASE
)


def _extract_passwords(data: QueryDict) -> set[str]:
    """Removes the credentials from `data["address"]` in place, before it is rendered or stored.

    Returns the passwords.
    """
    address = data.get("address", "").strip()
    if data.get("kind") == Feed.Kind.FOLDER and "://" not in address:
        return set()
    passwords = {match[2] for match in _QUERY_PASSWORD_PATTERN.finditer(address)}
    address = _QUERY_PASSWORD_PATTERN.sub(rf"\1{PASSWORD_PLACEHOLDER}", address)
    if match := _USERINFO_PATTERN.match(address):
        data["user"], address = unquote(match[2]), match[1] + address[match.end() :]
        passwords.add(match[3] or "")
    data["address"] = address
    return {*map(unquote, passwords)} - {"", PASSWORD_PLACEHOLDER}


def _is_valid_polygon(polygon: Any) -> bool:
    return (
        isinstance(polygon, list)
        and 3 <= len(polygon) <= MAX_ZONE_VERTICES
        and all(isinstance(vertex, list) and len(vertex) == 2 for vertex in polygon)
        and all(type(ratio) in {int, float} and 0 <= ratio <= 1 for vertex in polygon for ratio in vertex)
    )


class _StrictJsonDecoder(json.JSONDecoder):
    def decode(self, s: str) -> Any:  # type: ignore[override]
        try:
            return super().decode(s)
        except (RecursionError, ValueError) as error:  # nesting depth or integer length exceeds Python's limit
            raise json.JSONDecodeError(str(error), s, 0) from None


class CameraForm(forms.ModelForm[Camera]):
    outlines = forms.JSONField(required=False, widget=forms.HiddenInput, decoder=_StrictJsonDecoder)
    kind = forms.ChoiceField(
        label=_("Pictures come from"), required=False, choices=[("", _("Uploads or the API")), *Feed.Kind.choices]
    )
    address = forms.CharField(
        label=_("Address or folder"), required=False, max_length=500, widget=forms.TextInput({"spellcheck": "false"})
    )
    user = forms.CharField(
        label=_("User name"), required=False, max_length=100, widget=forms.TextInput({"autocomplete": "off"})
    )
    password = forms.CharField(
        label=_("Password"),
        required=False,
        strip=False,
        max_length=200,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    seconds = forms.FloatField(
        label=_("Seconds between snapshots"), required=False, min_value=0.1, max_value=10, initial=0.5
    )
    deletes_files = forms.BooleanField(label=_("Delete each file once it is stored"), required=False)
    is_on = forms.BooleanField(label=_("Switched on"), required=False, initial=True)

    class Meta:
        model = Camera
        fields = ["name", "direction", "is_close_up", "rotation", "outlines"]
        help_texts = {"direction": _("Only In and Out count who is inside. Give each direction a camera of its own.")}

    def __init__(self, data: QueryDict | None, camera: Camera | None) -> None:
        self.saved_feed = Feed.objects.filter(camera=camera).first() if camera else None
        initial = {
            name: getattr(self.saved_feed, name) for name in FEED_FIELDS if self.saved_feed and name != "password"
        }
        data = data and data.copy()
        self._url_passwords = _extract_passwords(data) if data else set()
        if data and self._url_passwords:
            data["password"] = min(self._url_passwords)
        super().__init__(data, instance=camera, initial=initial, label_suffix="")
        self.fields["rotation"].required = False
        if self.data.get("password"):
            self.fields["password"].help_text = _("Type it again, as a page never shows it.")
        elif self.saved_feed and self.saved_feed.password:
            self.fields["password"].help_text = _("One is saved. Leave this empty to keep it.")

    def clean_name(self) -> str:
        return " ".join(self.cleaned_data["name"].split())

    def clean_rotation(self) -> int:
        rotation = self.cleaned_data["rotation"]
        return self.instance.rotation if rotation == "" else rotation

    def clean_outlines(self) -> dict[str, list[Polygon]]:
        zones = self.cleaned_data["outlines"] or {}
        if not (
            isinstance(zones, dict)
            and zones.keys() <= {"read", "ignore"}
            and all(isinstance(polygons, list) and len(polygons) <= MAX_ZONES for polygons in zones.values())
            and all(_is_valid_polygon(polygon) for polygons in zones.values() for polygon in polygons)
        ):
            raise ValidationError(_("Draw the zones again, with at most %s of each kind.") % MAX_ZONES)
        return zones

    def _check_directory_overlap(self, directory: Path) -> None:
        for other_directory, camera_name in list_watched_directories(self.instance.pk).items():
            if directory.is_relative_to(other_directory) or other_directory.is_relative_to(directory):
                message = _("“%(camera)s” watches %(directory)s, so both would read the same photos. Choose another.")
                raise ValidationError(message % {"camera": camera_name, "directory": other_directory})

    def clean_address(self) -> str:
        kind, address = self.cleaned_data.get("kind"), self.cleaned_data["address"]
        if kind == Feed.Kind.FOLDER:
            if not Path(address).is_absolute():
                raise ValidationError(_("Give the folder's whole path, such as /srv/ftp/gate."))
            if overlaps_data_directory(Path(address)):
                raise ValidationError(_("That folder holds the site's own files. Choose another."))
            self._check_directory_overlap(Path(address).resolve())
        elif kind:
            if len(self._url_passwords) > 1:
                raise ValidationError(_("The address held two different passwords or tokens. It can have only one."))
            try:
                parts = urlsplit(address)
                is_valid_url = parts.scheme in URL_SCHEMES[kind] and parts.hostname and parts.port != 0
            except ValueError:
                is_valid_url = False
            if not is_valid_url or re.search(r"[\x00-\x20]", address) or PASSWORD_PLACEHOLDER in parts.netloc:
                raise ValidationError(_("Give an address such as %s://192.168.1.64/path.") % URL_SCHEMES[kind][0])
            return parts.geturl()
        return address

    def clean_password(self) -> str:
        password, address = self.cleaned_data["password"], self.cleaned_data.get("address", "")
        if self.cleaned_data.get("kind") not in URL_SCHEMES or not (
            self.cleaned_data.get("user") or PASSWORD_PLACEHOLDER in address
        ):
            return ""
        if password or not address or not self.saved_feed or not self.saved_feed.password:
            return password
        if urlsplit(address).netloc != urlsplit(self.saved_feed.address).netloc:
            raise ValidationError(_("The host has changed, so type the password again."))
        return self.saved_feed.password

    def clean_seconds(self) -> float:
        return self.cleaned_data["seconds"] or self.fields["seconds"].initial

    @property
    def feed_fields(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in FEED_FIELDS}

    @transaction.atomic
    def save(self, commit: bool = True) -> Camera:
        camera = super().save()
        if self.cleaned_data["kind"]:
            Feed.objects.update_or_create(camera=camera, defaults=self.feed_fields)
        else:
            Feed.objects.filter(camera=camera).delete()
        return camera
