from django.urls import include, path

from gitea_agent.api.asks import AskView
from gitea_agent.api.model import ModelView
from gitea_agent.api.model import router as providers
from gitea_agent.api.views import router
from gitea_agent.api.worth import WorthView
from gitea_agent.intake.webhook import webhook

urlpatterns = [
    path("hooks/gitea/<uuid:key>/", webhook, name="gitea-webhook"),
    path("api/v1/model/", ModelView.as_view(), name="api-model"),
    path("api/v1/", include(providers.urls)),
    path("api/v1/gitea/worth/", WorthView.as_view(), name="api-worth"),
    path("api/v1/gitea/ask/", AskView.as_view(), name="api-ask"),
    path("api/v1/gitea/", include(router.urls)),
]
