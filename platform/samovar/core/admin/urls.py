from django.contrib import admin
from django.urls import path

from samovar.core.admin import account, reference
from samovar.core.console import home

urlpatterns = [
    path("account/", admin.site.admin_view(account.account), name="own-account"),
    path("tenant/", account.switch_tenant, name="choose-tenant"),
    path("sign-in/", account.sign_in_server, name="sign-in-server"),
    path("checks/", home.checks, name="checks"),
    path("rest/", reference.rest_reference, name="api-reference"),
]
