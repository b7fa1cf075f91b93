"""Objects' names in a destroy, through the command line."""

import subprocess

from lastrites.tools import find_tool
from tests.support.office import files_in
from tests.support.saga import buckets

MODULE = 'resource "terraform_data" "upload" { for_each = toset(["hr/letter.pdf", "hr/reply.pdf"]) }'


def test_an_index_reaches_neither_the_approver_nor_the_evidence(office):
    directory = office.home / "infra"
    directory.mkdir()
    (directory / "main.tf").write_text(MODULE)
    quiet = {"CHECKPOINT_DISABLE": "1", "HOME": office.home}
    subprocess.run([find_tool("tofu"), "apply", "-auto-approve"], cwd=directory, env=quiet, check=True)
    office.save(destroy_by_tag=None, workspace={"directory": "infra", "holds_no_data": ["postgresql_role"]})

    office.apply(expect=3)
    shown = office.approve(expect=0).text
    assert "terraform_data.upload[...1]" in shown
    assert "terraform_data.upload[...2]" in shown
    office.go_on()
    assert office.rows("destroy")
    kept = [content for run in office.runs() for content in files_in(run).values()]
    assert not any(b"letter.pdf" in content for content in (shown.encode(), *kept))


def test_a_destroy_by_tag_takes_an_object_whose_name_xml_cannot_carry(office):
    office.put(office.scratch, "a\x10b", office.key)
    office.answer(office.apply(expect=3))
    office.apply(expect=3)
    assert office.scratch not in buckets(office.aws)
