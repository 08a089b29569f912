"""How the records show people, tokens and codes. Only admins get links, since these lead through the audit trail."""

from collections.abc import Iterable

from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext as _

from samovar.core.trail import link_to
from samovar.core.vocabulary import person_text, token_name


def linked(text: str, url: str) -> str:
    return (
        format_html('<a class="text-primary-600 dark:text-primary-500" href="{}">{}</a>', url, text)
        if url and text
        else text or "-"
    )


def person(client: str, username: str, user_id: int | None) -> str:
    return linked(person_text(client, username), link_to("user", user_id))


def task(pk: int, *, has_link: bool = True) -> str:
    """Stands for the person where the bot's agent acted. The task's page says who asked."""
    return linked(f"{_('task')} {pk}", link_to("task", pk) if has_link else "")


def token(client: str, token_id: int | None) -> str:
    return linked(token_name(client), link_to("token", token_id))


def with_code(words: str, code: str) -> str:
    if words == code:
        return code or "-"
    return format_html('{} <code class="c-subtle">{}</code>', words, code)


def lines(pairs: Iterable[tuple[str, str]]) -> str:
    return format_html_join("", "<div>{}: {}</div>", pairs) or "-"
