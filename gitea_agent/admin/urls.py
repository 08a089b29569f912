from django.urls import path

from gitea_agent.admin import servers

urlpatterns = [
    path("admin/gitea_agent/model/", servers.model, name="gitea-model"),
    path("admin/gitea_agent/budget/", servers.budget, name="gitea-budget"),
]
