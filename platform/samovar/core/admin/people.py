from django.contrib import admin
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from unfold.admin import ModelAdmin
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm

from samovar.core.admin.base import TenantAdmin
from samovar.core.models import Membership, Tenant, User


@admin.register(User)
class UserAdmin(DjangoUserAdmin, ModelAdmin):
    form = UserChangeForm
    add_form = UserCreationForm
    change_password_form = AdminPasswordChangeForm
    fieldsets = [(None, {"fields": ["username", "password", "email", "is_active", "is_superuser", "groups"]})]
    list_display = ["username", "email", "is_active", "is_superuser"]
    list_filter = ["is_active", "is_superuser"]


@admin.register(Tenant)
class TenantListAdmin(ModelAdmin):
    list_display = ["slug", "created_at"]


@admin.register(Membership)
class MembershipAdmin(TenantAdmin):
    list_display = ["user", "tenant", "role"]
    list_select_related = ["user", "tenant"]
