"""Prints a verified bundle's verdict, and where its reports are."""

from pathlib import Path

from lastrites.cli.terminal import echo
from lastrites.evidence.cosignature import ALLURE_NAME, CERTIFICATE_NAME
from lastrites.evidence.verify import VerifiedBundle
from lastrites.report import wording


def print_report_summary(bundle: VerifiedBundle, folder: Path, *, stderr: bool = False) -> None:
    """Prints the rehearsal warning if there is one, the verdict, and the reports' paths."""
    headline = wording.headline(bundle)
    if mark := wording.rehearsal_mark(bundle.statement.predicate):
        echo(mark, style="magenta", stderr=stderr)
    echo(f"The bundle is intact. {headline.label}: {headline.sentence}", stderr=stderr)
    print_report_paths(folder, stderr=stderr)


def print_report_paths(folder: Path, *, stderr: bool = False) -> None:
    echo(f"Certificate    {folder / CERTIFICATE_NAME}", stderr=stderr)
    echo(f"Allure report  {folder / ALLURE_NAME}", stderr=stderr)
