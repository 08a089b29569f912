"""A form that arrives twice."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from samovar.core.console import repeats
from samovar.core.models import Submission, Token, User
from tests.console.forms import form_of

ADD = "/admin/core/token/add/"


def secret_on(page):
    return re.search(r"smv_[-\w]{20,}", page.text)[0]


@pytest.fixture
def form(as_root):
    return form_of(as_root.get(ADD), "name") | {"name": "twice", "user": ""}


def test_both_answers_have_the_new_secret_which_is_not_stored_in_the_clear(as_root, form):
    first, second = (secret_on(as_root.post(ADD, form)) for _ in range(2))
    assert first == second and Token.objects.count() == 1
    assert first not in repr(list(Submission.objects.values())) + repr(dict(as_root.session))


def test_a_second_revocation_is_no_404_and_has_the_message(as_root, form):
    as_root.post(ADD, form)
    path = f"/admin/core/token/{Token.objects.get().pk}/change/"
    revocation = form_of(as_root.get(path), "_tenant") | {"revoke": ""}
    as_root.post(path, revocation)
    del as_root.cookies["messages"]  # a browser drops the first answer
    assert "The token is revoked." in as_root.post(path, revocation, follow=True).text


def test_a_form_that_was_opened_again_is_no_repeat(as_root, form):
    as_root.post(ADD, form)
    again = form_of(as_root.get(ADD), "name") | {"name": "twice", "user": ""}
    assert as_root.post(ADD, again).context["form"].errors.keys() == {"name"}


def test_a_refused_form_can_be_tried_again(as_root, form):
    as_root.post(ADD, form | {"org": "another"})
    assert as_root.post(ADD, form).context["form"].errors
    Token.objects.all().delete()
    assert secret_on(as_root.post(ADD, form))


def test_another_session_does_not_get_the_answer(as_root, form):
    secret = secret_on(as_root.post(ADD, form))
    as_root.force_login(User.objects.create_superuser("other"))
    assert secret not in as_root.post(ADD, form).text


def test_an_old_answer_is_erased_and_its_form_still_does_nothing(as_root, form):
    as_root.post(ADD, form)
    Submission.objects.update(answered_at=timezone.now() - timedelta(minutes=6))
    assert "was not carried out again" in as_root.post(ADD, form).text
    repeats.prune()
    assert Submission.objects.get().sealed_answer == ""
    Submission.objects.update(created_at=timezone.now() - timedelta(days=2))
    repeats.prune()
    assert not Submission.objects.exists()


def test_a_form_whose_process_died_is_not_waited_for_without_end(as_root, form):
    as_root.post(ADD, form)
    Submission.objects.update(answered_at=None, created_at=timezone.now() - timedelta(minutes=3))
    assert "has had no answer yet" in as_root.post(ADD, form).text
