"""The project's only page."""

from django.urls import path

from .views import edit_observation

urlpatterns = [path("observations/<int:observation_id>/", edit_observation)]
