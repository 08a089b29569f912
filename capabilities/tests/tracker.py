"""An upstream behind OAuth: the SDK's server with its own auth routes. A refresh token is good for one use."""

import secrets
import socket
import threading
import time
from urllib.parse import parse_qsl, urlsplit

import httpx2
import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from tests.support.waiting import until


class Tracker:
    """``issuer`` names another server to sign in at."""

    def __init__(self, *, registration=True, issuer=None):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.renewals, self.paths = [], []
        self.before_renewal = lambda: None
        listener = socket.create_server(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{listener.getsockname()[1]}"
        self.url = f"http://{self.host}/mcp"
        auth = AuthSettings(
            issuer_url=issuer or f"http://{self.host}",
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["issues"],
            client_registration_options=ClientRegistrationOptions(enabled=registration),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("tracker", auth=auth, auth_server_provider=self, log_level="CRITICAL")

        @server.tool()
        def whoami() -> dict[str, str]:
            """Whose token this call came with."""
            return {"user": get_access_token().subject, "token": get_access_token().token}

        app = server.streamable_http_app()

        async def recording(scope, receive, send):
            self.paths += [scope["path"]] if "path" in scope else []
            await app(scope, receive, send)

        self.server = uvicorn.Server(uvicorn.Config(recording, log_config=None, timeout_graceful_shutdown=1))
        self.thread = threading.Thread(target=self.server.run, args=[[listener]], daemon=True)
        self.thread.start()
        until(lambda: self.server.started, "the tracker")

    def close(self):
        self.server.should_exit = True
        self.thread.join()

    def allow(self, url, user):
        """What the user's browser is sent back to, once they have said yes."""
        back = httpx2.get(url, trust_env=False).headers["Location"]
        self.codes[dict(parse_qsl(urlsplit(back).query))["code"]].subject = user
        return back

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        asked = params.model_dump(exclude={"state"})
        self.codes[code] = provider.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 600, **asked
        )
        return provider.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, client, code):
        return self._issue(self.codes.pop(code.code))

    async def load_refresh_token(self, client, token):
        self.renewals.append(token)
        self.before_renewal()
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        return self._issue(self.refresh.pop(token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.refresh.pop(token.token, None)

    def _issue(self, grant):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        about = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        self.access[access] = provider.AccessToken(token=access, **about)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **about)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)
