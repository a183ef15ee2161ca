from django.urls import path

from annotation.views import datasets, editor, labels, transfers

urlpatterns = [
    path("annotate/", editor.queue, name="annotation-queue"),
    path("annotate/check-text/", labels.check_text),
    path("annotate/<int:pk>/", editor.editor, name="annotate"),
    path("annotate/<int:pk>/labels/", labels.labels),
    path("annotate/<int:pk>/read/", labels.read_plate),
    path("annotate/<int:pk>/full/", labels.full_picture),
    path("annotate/<int:pk>/close-up/<int:x0>-<int:y0>-<int:x1>-<int:y1>/", labels.close_up),
    path("photos/<int:pk>/annotate/", editor.send_to_annotation, name="send-to-annotation"),
    path("datasets/", datasets.dataset_list, name="datasets"),
    path("datasets/all/", datasets.dataset_page, name="all-datasets"),
    path("datasets/<int:pk>/", datasets.dataset_page, name="dataset"),
    path("datasets/<int:pk>/gather/", datasets.gather, name="gather-photos"),
    path("datasets/<int:pk>/delete/", datasets.delete, name="delete-dataset"),
    path("datasets/import/", transfers.new_import, name="new-import"),
    path("datasets/export/", transfers.new_export, name="new-export"),
    path("datasets/transfers/<int:pk>/", transfers.transfer_page, name="transfer"),
    path("datasets/transfers/<int:pk>/piece/", transfers.piece, name="transfer-piece"),
    path("datasets/transfers/<int:pk>/start/", transfers.start, name="transfer-start"),
    path("datasets/transfers/<int:pk>/cancel/", transfers.cancel, name="transfer-cancel"),
    path("datasets/transfers/<int:pk>/download/", transfers.download, name="transfer-download"),
]
