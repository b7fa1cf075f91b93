"""More leads for an office, each on a machine with a runner's key of its own."""

import tomlkit
from msgspec.structs import replace

from lastrites.approval.trust_file import write_trust
from lastrites.model.trust import Person, PersonKey
from tests.support.office import APPLY, _quick_key


class Machine:
    def __init__(self, office, name):
        """Enrols its lead and its runner only now, in everybody's trust file."""
        self.office, self.name, self.home = office, name, office.folder / name
        people = (
            Person(f"{name}-{role}", (role,), (PersonKey(_quick_key(self.home / f"{role}.key")),))
            for role in ("lead", "runner")
        )
        office.trust = replace(office.trust, people=(*office.trust.people, *people))
        for home in (self.home, *(path.parent for path in office.folder.glob("*/trust.toml"))):
            write_trust(home / "trust.toml", office.trust)
        (self.home / "acme.toml").write_text(tomlkit.dumps(office.config))
        (self.home / "system.txt").symlink_to(office.home / "system.txt")

    def command(self, *more):
        return self.office.command(self.name, *APPLY, *more, input=self.office.typed)

    def run(self, *arguments, **options):
        return self.office.run(self.name, *arguments, **options)

    def apply(self, *more, **options):
        return self.run(*APPLY, *more, input=self.office.typed, **options)

    def die_after(self, place):
        self.die("after", place)

    def die(self, when, place):
        (diary := self.home / "mishaps.txt").touch()
        mishap = {"kind": when, "diary": diary, "only": place}
        (ended,) = self.office.zygote.run(self.command() | {"mishap": mishap})
        assert ended.code < 0, ended.text

    @property
    def newest(self):
        return newest_in(self.home)


def newest_in(home):
    return max((home / "evidence").glob("*/ledger.jsonl"), key=lambda path: path.stat().st_size).parent


def ledger_in(home):
    return (newest_in(home) / "ledger.jsonl").read_bytes()
