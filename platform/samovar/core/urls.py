from django.urls import path
from django.views.i18n import set_language

from samovar.core.admin import account
from samovar.core.signin import gitea

urlpatterns = [
    path("account/", account.account, name="account"),
    path("account/language/", set_language, name="set_language"),
    path("account/gitea/", gitea.begin, name="gitea_login"),
    path("account/gitea/callback/", gitea.finish, name="gitea_callback"),
]
