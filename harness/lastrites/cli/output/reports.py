"""Prints a verified bundle's verdict, and where its reports are."""

from pathlib import Path

from lastrites.cli.terminal import echo
from lastrites.evidence.cosignature import ALLURE_NAME, CERTIFICATE_NAME
from lastrites.evidence.verify import VerifiedBundle
from lastrites.report import wording


def print_report_summary(bundle: VerifiedBundle, folder: Path, *, stderr: bool = False) -> None:
    """Prints the rehearsal warning if there is one, the verdict, and the reports' paths."""
    _print_verdict(bundle, stderr=stderr)
    print_report_paths(folder, stderr=stderr)


def print_customer_page(bundle: VerifiedBundle, page: Path) -> None:
    _print_verdict(bundle, stderr=False)
    if any(each.decision == "rejected" for each in bundle.cosignatures.values()):
        echo("An officer rejected the bundle, so the page certifies nothing.", style="red")
    echo(f"Digest            {bundle.digest}")
    echo(f"For the customer  {page}")


def _print_verdict(bundle: VerifiedBundle, *, stderr: bool) -> None:
    headline = wording.headline(bundle)
    if mark := wording.rehearsal_mark(bundle.statement.predicate):
        echo(mark, style="magenta", stderr=stderr)
    echo(f"The bundle is intact. {headline.qualified_label}: {headline.in_full}", stderr=stderr)


def print_report_paths(folder: Path, *, stderr: bool = False) -> None:
    echo(f"Certificate    {folder / CERTIFICATE_NAME}", stderr=stderr)
    echo(f"Allure report  {folder / ALLURE_NAME}", stderr=stderr)
