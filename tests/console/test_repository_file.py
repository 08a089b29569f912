"""What the console shows of a repository's file, and the settings that outrank it."""

from gitea_agent.models import Repository
from tests.console.forms import form_of
from tests.console.routes import pages


def test_the_page_shows_sources_and_problems_and_a_switch_has_three_ways(world, as_root):
    path, rows = pages(world)["gitea_agent_repository_change"], Repository.objects.filter(pk=world.repository.pk)
    problem = {"kind": "misspelt", "values": {"meant": "check"}, "key": "<chek>", "line": 2}
    rows.update(
        file={"review": {"auto": True}}, file_commit="a" * 40, file_bad_commit="b" * 40, file_problems=[problem]
    )

    for page in (path, "/admin/"):
        assert "line 2, &lt;chek&gt;: There is no such key." in as_root.get(page, follow=True).text
    for chosen, stored in (("False", False), ("True", True), ("", None)):
        form = form_of(as_root.get(path), "auto_review") | {"auto_review": chosen, "save": ""}
        assert as_root.post(path, form).status_code == 302
        assert (rows.get().auto_review, rows.get().fix_ci) == (stored, None)
        assert ("from the file" in as_root.get(path).text) == (stored is None)
