import json

import pytest

from tests.support.office import WAITING, files_in, printed_command, step_in_a_file


class TestCommercialSteps:
    def with_step(self, office, **commands):
        office.save(steps={"offboarding": commands})

    def recorded(self, office):
        """The next step has nothing configured, so the command stops there."""
        assert "statement that terminate is done" in office.apply(expect=WAITING).text
        status = json.loads(office.lead("offboard", "status", "acme.toml", "--json").text)
        return status["steps"]["offboarding"]["basis"]

    @pytest.mark.parametrize("check", [[], ["true"]])
    def test_with_no_check_that_was_seen_to_fail_it_is_run_and_only_stated(self, office, check):
        self.with_step(office, run=step_in_a_file("offboarding")["run"], check=check)

        assert self.recorded(office) == "stated"
        assert office.system == ["offboarding"]

    def test_a_check_alone_waits_for_the_work_and_then_observes_it(self, office):
        self.with_step(office, check=["test", "-e", "ticked"])
        assert "in your own system" in office.apply(expect=WAITING).text
        statement = ("offboard", "attest", "acme.toml", "offboarding", "Trust me.", "--key", "lead.key")
        assert "the check of offboarding does not pass" in office.lead(*statement, expect=1).text

        (office.home / "ticked").touch()
        assert self.recorded(office) == "observed"

    def test_a_check_that_was_edited_must_be_seen_to_fail_again(self, office):
        self.with_step(office, run=["true"], check=["false"])
        assert "the witness did not find" in office.apply(expect=1).text
        assert office.bundle().statement.predicate.outcome == "failed"

        self.with_step(office, run=["true"], check=["true"])
        office.apply("--accept-changes", expect=WAITING)
        assert self.recorded(office) == "stated"

    @pytest.mark.parametrize(
        ("commands", "complaint"),
        [
            ({"run": ["false"]}, "exited with 1"),
            ({"run": ["./not-there"]}, "./not-there: No such file"),
            ({"run": ["./acme.toml"]}, "./acme.toml: Permission denied. Make it executable"),
            ({"run": ["sleep", "60"], "minutes": 0.002}, "was stopped after"),
            ({"run": ["true"], "check": ["sh", "-c", "kill -9 $$"]}, "ended by signal 9"),
        ],
    )
    def test_a_command_that_goes_wrong_stops_the_run(self, office, commands, complaint):
        self.with_step(office, **commands)

        assert complaint in office.apply(expect=3).text
        assert office.rows("offboarding") == []

    def test_words_are_not_expanded_and_output_and_passphrases_stay_private(self, office):
        self.with_step(office, run=["sh", "-c", 'echo "$1"; env', "sh", "$(touch expanded)"])
        ended = office.apply(expect=WAITING)

        holders = [path for path, held in files_in(office.home).items() if b"LASTRITES_TENANT=" in held]
        assert [(path.name, path.parent.stat().st_mode & 0o777) for path in holders] == [
            ("commands.log", 0o700)
        ]
        assert "$(touch expanded)" in holders[0].read_text()
        assert "PASSPHRASE" not in holders[0].read_text()
        assert "LASTRITES_TENANT" not in ended.text

    def test_a_statement_settles_only_the_step_whose_turn_it_is(self, office):
        office.save(steps=None)
        ended = office.apply(expect=WAITING)
        for step in ("terminate", "crypto-shred", "purge"):
            office.lead("offboard", "attest", "acme.toml", step, "Done.", "--key", "lead.key", expect=2)

        office.lead("halt", "acme.toml", expect=0)
        halted = office.lead(*printed_command(ended, "lastrites offboard attest"), expect=WAITING)
        assert "The statement was NOT recorded for offboarding" in halted.text
        office.lead(*printed_command(halted, "lastrites halt"), expect=0)

        office.lead(*printed_command(halted, "lastrites offboard attest"), expect=0)
        steps = json.loads(office.lead("offboard", "status", "acme.toml", "--json").text)["steps"]
        assert [step for step in steps if steps[step]] == [
            "prerequisites",
            "offboarding",
            "terminate",
            "revoke",
        ]
        assert steps["revoke"]["basis"] == "stated"
