"""Where the toolkit's rules are narrowed to ours."""

from typing import Any

from django.utils.crypto import constant_time_compare
from oauth2_provider.models import Application
from oauth2_provider.oauth2_validators import OAuth2Validator

from capabilities.oauth.consents import live_consents
from samovar.core import scopes as scope_rules
from samovar.core.errors import Unauthenticated
from samovar.core.identity import caller_for_token_id, digest_of

#: Some clients ask for this in order to get a refresh token, which they get anyway.
OFFLINE = "offline_access"


class Validator(OAuth2Validator):
    def validate_scopes(self, client_id: str, scopes: list[str], *args: Any, **kwargs: Any) -> bool:
        """What a member may have, and never admin or operator."""
        wanted = set(scopes) - {OFFLINE}
        return all(scope_rules.is_valid(each) and scope_rules.covers(scope_rules.MEMBER, each) for each in wanted)

    def validate_grant_type(self, client_id: str, grant_type: str, *args: Any, **kwargs: Any) -> bool:
        allowed = grant_type in ("authorization_code", "refresh_token")
        return allowed and super().validate_grant_type(client_id, grant_type, *args, **kwargs)

    def validate_refresh_token(self, secret: str, client: Application, request: Any, *args: Any, **kwargs: Any) -> bool:
        # Two renewals with one token take turns, so that the second is seen as a reuse.
        Application.objects.select_for_update(no_key=True).get(pk=client.pk)
        if not super().validate_refresh_token(secret, client, request, *args, **kwargs):
            return False
        consent = live_consents(client.client_id, request.user.pk).first()
        try:
            return consent is not None and bool(caller_for_token_id(consent.pk))
        except Unauthenticated:
            return False

    def _check_secret(self, provided_secret: str, stored_secret: str) -> bool:
        """A client's secret is random, so a password hash would only let anybody spend our processor."""
        return constant_time_compare(digest_of(provided_secret), stored_secret)
