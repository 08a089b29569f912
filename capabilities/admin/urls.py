from django.contrib import admin
from django.urls import path

from capabilities.admin import catalogue, connections

urlpatterns = [
    path("capabilities/catalogue/", admin.site.admin_view(catalogue.overview), name="catalogue"),
    path("capabilities/catalogue/<code>/", admin.site.admin_view(catalogue.detail), name="catalogue-tool"),
    path("capabilities/connections/", connections.overview, name="connections"),
]
