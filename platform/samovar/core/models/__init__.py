from samovar.core.models.audit import AuditEvent
from samovar.core.models.installation import Installation
from samovar.core.models.people import Membership, Role, Tenant, User
from samovar.core.models.projects import AgentLog, Project
from samovar.core.models.signin import SignInAttempt, SignInServer
from samovar.core.models.tokens import Token
from samovar.core.models.workers import Worker

__all__ = [
    "AgentLog",
    "AuditEvent",
    "Installation",
    "Membership",
    "Project",
    "Role",
    "SignInAttempt",
    "SignInServer",
    "Tenant",
    "Token",
    "User",
    "Worker",
]
