"""Base classes for the apps' REST views and serializers."""

import re
from collections.abc import Mapping
from typing import Any, cast

from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework import serializers, viewsets

from samovar.core import scopes
from samovar.core.identity import Caller


def camel(name: str) -> str:
    return re.sub(r"_([a-z0-9])", lambda match: match[1].upper(), name)


class CamelCase(serializers.Serializer):
    """Fields are declared in snake_case and appear in camelCase, in bodies, errors and the OpenAPI document."""

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        for name, field in fields.items():
            if isinstance(field, serializers.SerializerMethodField):
                field.method_name = field.method_name or f"get_{name}"
            elif field.source is None and camel(name) != name:
                field.source = name
        return {camel(name): field for name, field in fields.items()}

    def to_internal_value(self, data: Any) -> Any:
        """Settings are named in snake_case elsewhere. Passed over here, one would seem to have been set."""
        names = {name.lower(): name for name, field in self.fields.items() if not field.read_only}
        for given in data if isinstance(data, Mapping) else ():
            if (meant := names.get(given.replace("_", "").lower(), given)) != given:
                raise serializers.ValidationError({given: [f"It is spelt {meant}."]})
        return super().to_internal_value(data)


class CamelCaseModel(CamelCase, serializers.ModelSerializer):
    pass


def validated(kind: type[serializers.BaseSerializer], data: Any, **options: Any) -> dict[str, Any]:
    form = kind(data=data, **options)
    form.is_valid(raise_exception=True)
    return dict(form.validated_data)


class CallerMixin:
    """For any DRF view: who calls, and the scopes that ``HasScope`` asks of them."""

    request: Any
    read_scope = scopes.ADMIN
    write_scope = scopes.ADMIN

    @property
    def caller(self) -> Caller:
        return cast(Caller, self.request.auth)


class TenantViewSet(CallerMixin, viewsets.GenericViewSet):
    """Rows of the caller's tenant, and of no other."""

    filter_backends = [DjangoFilterBackend]
    lookup_value_regex = r"[0-9]{1,18}"

    def get_queryset(self) -> QuerySet:
        rows = super().get_queryset()
        return rows.none() if getattr(self, "swagger_fake_view", False) else self.restrict(rows)

    def restrict(self, rows: QuerySet) -> QuerySet:
        """What the caller may see of the rows. It is not asked while the OpenAPI document is made."""
        return rows.filter(tenant=self.caller.tenant_id)
