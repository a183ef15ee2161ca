from typing import Any

from django.http import FileResponse
from django.utils.translation import gettext as _
from django_filters import ChoiceFilter, FilterSet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from annotation.api.jobs import JobSerializer
from annotation.formats import classes
from annotation.formats.records import DatasetError
from annotation.models import Dataset, Transfer
from annotation.transfers import transfer_jobs
from annotation.transfers.format_names import FORMAT_LABELS
from recognition.accounts.roles import Permission
from recognition.api.base import BaseViewSet, IdField, IdFilter, UnvalidatedFileField
from recognition.api.errors import ConflictError, convert_to_field_error
from recognition.video.limits import VIDEO_SUFFIXES


class TransferSerializer(serializers.ModelSerializer[Transfer]):
    job = JobSerializer()
    user = serializers.CharField(source="user.username")

    class Meta:
        model = Transfer
        fields = ["id", "kind", "dataset", "options", "job", "report", "user", "created_at"]


class ImportSerializer(serializers.Serializer[Any]):
    file = UnvalidatedFileField(help_text="A zip of photos and their labels, or a video.")
    dataset = serializers.CharField(max_length=100, help_text="The dataset's name. An unknown name creates a dataset.")
    verified = serializers.BooleanField(default=False)


class ExportSerializer(serializers.Serializer[Any]):
    format = serializers.ChoiceField([*FORMAT_LABELS], default="yolo")
    dataset = IdField(default=None, allow_null=True, help_text="If omitted, every training photo is exported.")

    def validate_dataset(self, pk: int | None) -> Dataset | None:
        dataset = Dataset.objects.filter(pk=pk or 0).first()
        if pk and not dataset:
            raise serializers.ValidationError(_("No dataset has this id."))
        return dataset


@extend_schema_serializer(component_name="Again")
class RerunSerializer(serializers.Serializer[Any]):
    mapping = serializers.DictField(
        child=serializers.ChoiceField(classes.MAPPING_TARGETS),
        default=dict,
        help_text="For the report's `unknown` classes.",
    )
    replace = serializers.BooleanField(default=False, help_text="Overwrite stored labels that differ from the files'.")


class TransferFilterSet(FilterSet):  # type: ignore[misc]
    kind = ChoiceFilter(choices=Transfer.Kind.choices)
    dataset = IdFilter("dataset_id")


class TransferViewSet(ListModelMixin, RetrieveModelMixin, BaseViewSet[Transfer]):
    """Imports and exports of datasets. Poll one until its job is `done` or `failed`."""

    read_permissions = write_permissions = [Permission.ANNOTATE]
    serializer_class = TransferSerializer
    filterset_class = TransferFilterSet
    queryset = Transfer.objects.exclude(job=None).select_related("job", "user")

    def _build_accepted_response(self, transfer: Transfer) -> Response:
        transfer_jobs.prune_transfers()
        return self.build_response(transfer, status.HTTP_202_ACCEPTED)

    @extend_schema(request=ImportSerializer, responses={202: TransferSerializer})
    @action(["POST"], detail=False, url_path="import", parser_classes=[MultiPartParser], url_name="take-in")
    def start_import(self, request: Request) -> Response:
        """Starts an import."""
        payload = self.validate_body(ImportSerializer)
        file = payload.pop("file")
        with convert_to_field_error("file", DatasetError):
            transfer = transfer_jobs.create_import(size=file.size, user=self.user, **payload)
            name = file.name if file.name.lower().endswith((*VIDEO_SUFFIXES,)) else "upload.zip"
            file.seek(0)
            while chunk := file.read(transfer_jobs.CHUNK_BYTES):
                transfer_jobs.receive_chunk(transfer, name, file.tell() - len(chunk), chunk)
        transfer.refresh_from_db()
        transfer_jobs.start_transfer(transfer)
        return self._build_accepted_response(transfer)

    @extend_schema(request=ExportSerializer, responses={202: TransferSerializer})
    @action(["POST"], detail=False, url_path="export", url_name="export")
    def start_export(self, request: Request) -> Response:
        """Starts an export of the verified annotations."""
        return self._build_accepted_response(
            transfer_jobs.start_export(user=self.user, **self.validate_body(ExportSerializer))
        )

    @extend_schema(request=RerunSerializer, responses={202: TransferSerializer})
    @action(["POST"], detail=True, url_path="again", url_name="again")
    def rerun_transfer(self, request: Request, pk: str) -> Response:
        """Runs the transfer again. An import applies `mapping` and `replace`."""
        transfer, payload = self.get_object(), self.validate_body(RerunSerializer)
        if transfer.job and not transfer.job.is_finished:
            raise ConflictError(_("It has not finished. Wait for its job, or cancel that."))
        if unknown_classes := payload["mapping"].keys() - (transfer.report or {}).get("unknown", []):
            raise serializers.ValidationError(
                {"mapping": [_("The report names no class %s.") % ascii(min(unknown_classes))]}
            )
        transfer_jobs.start_transfer_with_options(transfer, user=self.user, **payload)
        return self.build_response(transfer, status.HTTP_202_ACCEPTED)

    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    @action(detail=True, url_path="download", url_name="download")
    def download_export(self, request: Request, pk: str) -> FileResponse:
        """A finished export."""
        return transfer_jobs.build_download_response(self.get_object(), self.user)
