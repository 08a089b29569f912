"""Which version of each tool an admin was shown, so that no later one is accepted in its place."""

from collections.abc import Iterable, Mapping

from django.utils.translation import gettext as _

from capabilities.models import Upstream, UpstreamReview, UpstreamTool
from samovar.core.errors import Conflict
from samovar.core.identity import Caller


def note_shown(upstream_ids: Iterable[int], tools: Iterable[UpstreamTool], *, by: Caller) -> None:
    """``tools`` belong to those upstreams. One that was shown without any tool counts as shown too."""
    shown: dict[int, dict[str, str]] = {pk: {} for pk in upstream_ids}
    for tool in tools:
        shown[tool.upstream_id][str(tool.pk)] = tool.offered_digest
    known = dict(UpstreamReview.objects.filter(upstream__in=shown, client=by.client).values_list("upstream", "digests"))
    changed = [
        UpstreamReview(upstream_id=pk, client=by.client, digests=merged)
        for pk, digests in shown.items()
        if (merged := known.get(pk, {}) | digests) != known.get(pk)
    ]
    UpstreamReview.objects.bulk_create(
        changed, update_conflicts=True, unique_fields=["upstream", "client"], update_fields=["digests"]
    )


def require_shown(
    upstream: Upstream, tools: Iterable[UpstreamTool], *, by: Caller, shown: Mapping[int, str] | None = None
) -> None:
    """Without ``shown``, it is what this caller was last shown. One who has never looked takes what is offered."""
    if shown is None:
        if (review := upstream.reviews.filter(client=by.client).first()) is None:
            return
        shown = {int(pk): digest for pk, digest in review.digests.items()}
    if unseen := [tool.code for tool in tools if tool.offered_digest not in (shown.get(tool.pk), tool.accepted_digest)]:
        message = _("Nothing was accepted: these tools are new, or have changed, since they were shown: %(tools)s.")
        hint = _("Review them on the upstream's page, in upstream-tools/ or with `samovar upstream show %(name)s`.")
        raise Conflict("changed_again", message % {"tools": ", ".join(unseen)}, hint=hint % {"name": upstream})
