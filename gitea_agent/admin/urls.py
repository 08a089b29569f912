from django.urls import path

from gitea_agent.admin import servers

urlpatterns = [
    path("gitea_agent/model/", servers.model, name="gitea-model"),
    path("gitea_agent/budget/", servers.budget, name="gitea-budget"),
]
