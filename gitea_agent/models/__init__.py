from gitea_agent.models.asks import Ask
from gitea_agent.models.charges import Charge, CostTotal
from gitea_agent.models.checks import Check
from gitea_agent.models.connections import (
    AUTOMATIC,
    WAYS,
    FormerHook,
    Instance,
    Repository,
    SeenJob,
    SeenRight,
    SeenRun,
    TenantBudget,
    TriggerKind,
)
from gitea_agent.models.deliveries import Delivery
from gitea_agent.models.effects import Control, Effect
from gitea_agent.models.providers import Provider, ProviderPreference
from gitea_agent.models.pulls import BotPull, PullCost
from gitea_agent.models.receipts import LiveReceipt
from gitea_agent.models.reviews import ReviewRecord
from gitea_agent.models.schedules import ScheduleState, SeenPush
from gitea_agent.models.tasks import Conversation, Step, Task, Turn
from gitea_agent.models.totals import TaskTotal
from gitea_agent.models.watches import WatchedPull

__all__ = [
    "AUTOMATIC",
    "WAYS",
    "Ask",
    "BotPull",
    "Charge",
    "Check",
    "Control",
    "Conversation",
    "CostTotal",
    "Delivery",
    "Effect",
    "FormerHook",
    "Instance",
    "LiveReceipt",
    "Provider",
    "ProviderPreference",
    "PullCost",
    "Repository",
    "ReviewRecord",
    "ScheduleState",
    "SeenJob",
    "SeenPush",
    "SeenRight",
    "SeenRun",
    "Step",
    "Task",
    "TaskTotal",
    "TenantBudget",
    "TriggerKind",
    "Turn",
    "WatchedPull",
]
