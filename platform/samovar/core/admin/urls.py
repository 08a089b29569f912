from django.contrib import admin
from django.urls import path

from samovar.core.admin import account, views

urlpatterns = [
    path("account/", admin.site.admin_view(account.account), name="own-account"),
    path("tenant/", account.switch_tenant, name="choose-tenant"),
    path("sign-in/", account.sign_in_server, name="sign-in-server"),
    path("checks/", views.checks, name="checks"),
    path("rest/", views.rest_reference, name="api-reference"),
]
