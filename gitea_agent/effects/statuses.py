"""Setting the commit status of the host's check, once."""

from gitea_agent.effects.records import begin, conclude
from gitea_agent.forge import actions
from gitea_agent.forge.repository import Forge
from gitea_agent.models import Check, Effect

_STATES: dict[str, str] = {Check.Outcome.PASSED: "success", Check.Outcome.FAILED: "failure"}


def post(forge: Forge, effect: Effect, check: Check, *, url: str) -> None:
    if effect.state != Effect.State.INTENDED:
        return
    state = _STATES.get(check.outcome, "error")
    there = [] if begin(effect) else actions.statuses(forge, check.commit)
    if (Check.CONTEXT, state, effect.body) not in [(each.context, each.status, each.description) for each in there]:
        forge.post_status(check.commit, context=Check.CONTEXT, state=state, description=effect.body, url=url)
    conclude(effect, Effect.State.CONFIRMED, check.commit)
