from django.urls import path

from gitea_agent.admin import servers
from gitea_agent.api.model import ModelView

urlpatterns = [
    path("admin/gitea_agent/model/", servers.model, name="gitea-model"),
    path("admin/gitea_agent/budget/", servers.budget, name="gitea-budget"),
    path("api/v1/model/", ModelView.as_view(), name="api-model"),
]
