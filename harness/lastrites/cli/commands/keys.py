"""`lastrites keys`: people's keys, and the trust file that lists them."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lastrites.cli.options import JsonOption, TrustOption
from lastrites.cli.terminal import echo, print_json
from lastrites.errors import UsageError
from lastrites.text import format_time

if TYPE_CHECKING:
    from lastrites.model.trust import KeyUse, PersonKey, Role

ADDRESS_HELP = "A key file, awskms:ARN, hv:NAME or hsm:ID."
SHORT_FINGERPRINT = 16


class RoleChoice(StrEnum):
    LEAD = "lead"
    APPROVER = "approver"
    OFFICER = "officer"
    RUNNER = "runner"


def _day_option(name: str, meaning: str) -> Any:
    return typer.Option(name, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=meaning)


NameArgument = Annotated[
    str, typer.Argument(metavar="NAME", help="The person, as the trust file names them.")
]


def _people_option(name: str, whose: str) -> Any:
    return typer.Option(name, metavar="NAME=FILE", help=f"{whose}, and the .pub file. May be repeated.")


def make(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Where each private key goes.")],
) -> None:
    """Make passphrase-protected keys, each with a FILE.pub to hand to others."""
    from lastrites.approval.key_file import ask_new_passphrase, make_key_file
    from lastrites.model.trust import PersonKey

    paths = [path for file in files for path in (file, Path(f"{file}.pub"))]
    for path in paths:
        if path.exists() or path.is_symlink():
            raise UsageError(f"{path} exists, and a key is never overwritten", hint="Choose another name.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("two of these keys would be written to one file", hint="Choose another name.")
    passphrases = {file: ask_new_passphrase(file) for file in files}
    for file, passphrase in passphrases.items():
        pem = make_key_file(file, passphrase)
        Path(f"{file}.pub").write_text(pem)
        echo(f"Made {file}, with the fingerprint {_short_fingerprint(PersonKey(pem))}.")
    echo("Keep each key to yourself, and hand over its .pub file to be enrolled:")
    echo(f"  lastrites keys enrol --ROLE NAME={quote(f'{files[0]}.pub')} --trust FILE")
    echo("--ROLE is --lead, --runner, --approver, --step-up-key or --officer. One command takes them all.")


def public(address: Annotated[str, typer.Argument(metavar="ADDRESS", help=ADDRESS_HELP)]) -> None:
    """Print a key's public half, as PEM."""
    from lastrites.approval.signers import open_signer

    print(open_signer(address).public_pem, end="")


def enrol(
    trust: TrustOption,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="One person, with --public-key or --key.")
    ] = None,
    lead: Annotated[list[str] | None, _people_option("--lead", "A lead")] = None,
    runner: Annotated[list[str] | None, _people_option("--runner", "A runner")] = None,
    approver: Annotated[list[str] | None, _people_option("--approver", "An approver")] = None,
    step_up_key: Annotated[
        list[str] | None, _people_option("--step-up-key", "The approver whose second key it is")
    ] = None,
    officer: Annotated[list[str] | None, _people_option("--officer", "A security officer")] = None,
    role: Annotated[
        list[RoleChoice] | None,
        typer.Option(case_sensitive=False, help="A role to give them. May be repeated."),
    ] = None,
    public_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Their public key, as PEM.")] = None,
    key: Annotated[str | None, typer.Option(metavar="ADDRESS", help=ADDRESS_HELP)] = None,
    step_up: Annotated[bool, typer.Option("--step-up", help="This is an approver's second key.")] = False,
    first_day: Annotated[
        datetime | None, _day_option("--first-day", "The first UTC day that it counts.")
    ] = None,
    last_day: Annotated[
        datetime | None, _day_option("--last-day", "The last UTC day that it counts.")
    ] = None,
) -> None:
    """Add people, keys or roles to a trust file, which is made if need be. It adds all, or none."""
    from lastrites.approval import enrolment
    from lastrites.approval.trust_file import load_trust
    from lastrites.model.trust import PersonKey

    first, last = (day.date() if day else None for day in (first_day, last_day))

    def entry(who: str, pem: str, roles: "list[Role]", use: "KeyUse") -> enrolment.Enrolment:
        return enrolment.Enrolment(
            who.strip(), roles, PersonKey(pem, use, valid_from=first, valid_until=last)
        )

    by_role: dict[Role, list[str] | None] = {
        "lead": lead,
        "runner": runner,
        "approver": approver,
        "officer": officer,
    }
    entries = [
        entry(*_name_and_pem(pair), [each], "signing") for each in by_role for pair in by_role[each] or ()
    ]
    entries += [entry(*_name_and_pem(pair), [], "step-up") for pair in step_up_key or ()]
    if name is not None and not entries:
        roles: list[Role] = [choice.value for choice in role or ()]
        entries = [entry(name, _public_pem(public_key, key), roles, "step-up" if step_up else "signing")]
    elif not entries or name is not None or role or public_key or key or step_up:
        raise UsageError(
            "give either one NAME with its key and --role, or options such as --lead NAME=FILE",
            hint="See `lastrites keys enrol --help`.",
        )
    enrolment.enrol_all(trust, entries)
    enrolled = load_trust(trust)
    for who, _, added in entries:
        holder = f"{who} ({', '.join(enrolled.person(who).roles)})"
        echo(f"{holder} has the {added.use} key {_short_fingerprint(added)} in {trust}.")


def _name_and_pem(pair: str) -> tuple[str, str]:
    from lastrites.approval.key_file import read_public_key

    name, _, file = pair.partition("=")
    if not (name.strip() and file):
        raise UsageError(f"{pair!r} is not NAME=FILE", hint="For example: --lead the-lead=lead.key.pub")
    return name, read_public_key(Path(file).expanduser())


def _short_fingerprint(key: "PersonKey") -> str:
    from lastrites.model.envelope import fingerprint

    return fingerprint(key.material())[:SHORT_FINGERPRINT]


def _public_pem(file: Path | None, address: str | None) -> str:
    if file is not None and address is None:
        from lastrites.approval.key_file import read_public_key

        return read_public_key(file)
    if address is not None and file is None:
        from lastrites.approval.signers import open_signer

        return open_signer(address).public_pem
    raise UsageError("give either --public-key FILE or --key ADDRESS")


def list_keys(trust: TrustOption, as_json: JsonOption = False) -> None:
    """Show who is in a trust file, with their roles and keys."""
    from lastrites.approval.trust_file import load_trust
    from lastrites.model.envelope import fingerprint
    from lastrites.records import utc_now

    now = utc_now()
    rows: list[dict[str, Any]] = [
        {
            "name": person.name,
            "roles": person.roles,
            "roles_until": person.roles_until,
            "use": key.use,
            "fingerprint": fingerprint(key.material()),
            "valid_from": max(filter(None, (person.valid_from, key.valid_from)), default=None),
            "valid_until": min(filter(None, (person.valid_until, key.valid_until)), default=None),
            "retired_at": (
                retired_at := min(filter(None, (person.retired_at, key.retired_at)), default=None)
            ),
            "roles_retired_at": person.roles_retired_at,
            "valid_today": not retired_at and person.is_valid_at(now) and key.is_valid_at(now),
        }
        for person in load_trust(trust).people
        for key in person.keys
    ]
    if as_json:
        print_json({"format": 1, "keys": rows})
        return
    for row in rows:
        holder = f"{row['name']} ({', '.join(row['roles'])})"
        words = [f"{row['fingerprint'][:SHORT_FINGERPRINT]}  {row['use']:7}  {holder}"]
        ends = row["roles_until"] | {role: format_time(at) for role, at in row["roles_retired_at"].items()}
        words += [f"{role} until {end}" for role, end in ends.items()]
        words += [f"{end} {row[f'valid_{end}']}" for end in ("from", "until") if row[f"valid_{end}"]]
        words += [f"retired {format_time(row['retired_at'])}"] if row["retired_at"] else []
        echo(", ".join(words if row["valid_today"] else [*words, "NOT VALID TODAY"]))


def retire(
    name: NameArgument,
    trust: TrustOption,
    fingerprint: Annotated[
        str | None, typer.Option(metavar="HEX", help="Only the key that starts so.")
    ] = None,
    role: Annotated[
        RoleChoice | None, typer.Option(case_sensitive=False, help="End this role, and leave their keys.")
    ] = None,
    last_day: Annotated[
        datetime | None, _day_option("--last-day", "The last UTC day that it counts. Default: it ends now.")
    ] = None,
) -> None:
    """End a person's keys, or one of their roles. What they signed until then still verifies."""
    from lastrites.approval import enrolment

    name, day = name.strip(), last_day.date() if last_day else None
    if role and fingerprint is not None:
        raise UsageError("give either --role or --fingerprint")
    if role:
        span = enrolment.end_role(trust, name, role.value, day).span_of(role.value)
        if span.retired_at:
            echo(f"{name} no longer has the {role.value} role.")
        else:
            echo(f"{name} has the {role.value} role until the end of {span.valid_until}, UTC.")
        return
    retired = enrolment.retire(trust, name, day, fingerprint)
    for key in retired:
        counts = f"counts until the end of {day}, UTC" if day else "no longer counts"
        echo(f"The key {key[:SHORT_FINGERPRINT]} of {name} {counts}.")
    if not retired:
        echo(f"Nothing changed: no such key counts {f'after {day}' if day else 'any more'}.")


def register(app: typer.Typer) -> None:
    keys = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    keys.command()(make)
    keys.command()(public)
    keys.command()(enrol)
    keys.command("list")(list_keys)
    keys.command()(retire)
    app.add_typer(keys, name="keys", help="Make people's keys, and keep the trust file.")
