from samovar.core.models.audit import AuditEvent
from samovar.core.models.installation import Installation
from samovar.core.models.notifications import Channel, Event, Notification
from samovar.core.models.people import Membership, Role, SignInAttempt, SignInServer, Tenant, Token, User
from samovar.core.models.projects import AgentLog, Project
from samovar.core.models.submissions import Submission
from samovar.core.models.workers import Worker
