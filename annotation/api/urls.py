from rest_framework.routers import SimpleRouter

from annotation.api import annotations, datasets, jobs, transfers

router = SimpleRouter()
router.register("annotations", annotations.AnnotationViewSet, "annotation")
router.register("datasets", datasets.DatasetViewSet, "dataset")
router.register("transfers", transfers.TransferViewSet, "transfer")
router.register("jobs", jobs.JobViewSet, "job")
urlpatterns = router.urls
