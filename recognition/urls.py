from django.urls import path

from recognition.views import files, photos

urlpatterns = [
    path("", photos.home, name="home"),
    path("photos/", photos.photo_list, name="photos"),
    path("photos/<int:pk>/", photos.photo_page, name="photo"),
    path("photos/<int:pk>/retry/", photos.retry, name="retry-photo"),
    path("photos/<int:pk>/<slug:name>.jpg", files.picture, name="picture"),
]
