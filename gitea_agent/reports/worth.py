"""What became of the bot's pull requests, and what a merged one cost, for each repository and model."""

from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from django.db.models import Count, Q, Sum

from gitea_agent.models import BotPull, PullCost
from samovar.core.identity import Caller
from samovar.core.readers import may_read
from samovar.core.scopes import ADMIN

Outcome = BotPull.Outcome
#: The closed ones were paid for too. The open ones may yet go either way.
DECIDED = (*BotPull.MERGED, Outcome.CLOSED)


@dataclass
class Tally:
    repository: str
    #: None where it was not recorded.
    model: str | None
    #: How many pull requests have each outcome.
    outcomes: dict[str, int]
    #: What the merged and the closed ones cost, by currency, and how many of them had a request without a price.
    costs: dict[str, Decimal] = field(default_factory=dict)
    unpriced: int = 0

    @property
    def merged(self) -> int:
        return sum(self.outcomes[each] for each in BotPull.MERGED)

    @property
    def costs_per_merged(self) -> dict[str, Decimal]:
        return {currency: cost / self.merged for currency, cost in self.costs.items()} if self.merged else {}

    @property
    def currency(self) -> str | None:
        """None unless one was merged, and every request had a price, all in this one."""
        return next(iter(self.costs)) if len(self.costs_per_merged) == 1 and not self.unpriced else None

    @property
    def cost_per_merged(self) -> Decimal | None:
        return self.costs_per_merged[self.currency] if self.currency else None


@dataclass
class Worth:
    #: Those with the most pull requests come first.
    rows: list[Tally]
    #: Gitea did not say whether the caller may read some repository, so that one is left out.
    incomplete: bool = False


def worth_for(caller: Caller) -> Worth:
    """An admin sees all of the tenant's repositories, as on every other page. Others see those that they may read."""
    counts = {outcome: Count("pk", filter=Q(outcome=outcome)) for outcome in Outcome.values}
    pulls: Any = BotPull.objects.filter(tenant=caller.tenant_id)
    groups = pulls.values("repository", "repository__name", "repository__project", "model").annotate(**counts)
    projects = {group["repository__project"] for group in groups}
    answers = dict.fromkeys(projects, True) if caller.has(ADMIN) else may_read(projects, caller.user_id)
    shown = [group for group in groups if answers.get(group["repository__project"])]
    costs = _costs_of(caller.tenant_id) if shown else {}
    rows = [
        Tally(
            group["repository__name"],
            group["model"] or None,
            {outcome: group[outcome] for outcome in counts},
            **costs.get((group["repository"], group["model"]), {}),
        )
        for group in shown
    ]
    rows.sort(key=lambda row: (-sum(row.outcomes.values()), row.repository, row.model or ""))
    return Worth(rows, incomplete=None in answers.values())


def _costs_of(tenant_id: int) -> dict[tuple[int, str], dict[str, Any]]:
    decided = PullCost.objects.filter(pull__tenant=tenant_id, pull__outcome__in=DECIDED)
    groups = decided.values_list("pull__repository", "pull__model", "currency")
    found: dict[tuple[int, str], dict[str, Any]] = defaultdict(lambda: {"costs": {}})
    for repository, model, currency, cost, pulls in groups.annotate(Sum("cost"), Count("pull", distinct=True)):
        if currency:
            found[repository, model]["costs"][currency] = cost
        else:
            found[repository, model]["unpriced"] = pulls
    return found
