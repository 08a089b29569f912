"""A HIGH-risk call waits for a person's yes, and then runs at most once."""

from django.dispatch import Signal

#: Sent with ``approval`` once it has reached a final state, after the commit. It only hurries a receiver: a sweep
#: finds the same rows by ``task_id`` and ``settled_at``.
approval_settled = Signal()
