"""Writes Allure results from the plugin's own state, so that they hold nothing that the evidence may not."""

from pathlib import Path
from uuid import uuid4

import msgspec
from allure_commons import model2 as allure
from allure_commons.logger import AllureFileLogger

from lastrites.evidence.run import Run
from lastrites.model.rows import Row
from lastrites.model.statement import Case
from lastrites.plugin.state import RunState, ScenarioState, StepState
from lastrites.records import sha256_hex
from lastrites.report.allure_format import allure_status, write_environment


def write_allure_results(
    folder: Path, cases: list[Case], run_state: RunState, properties: dict[str, str]
) -> None:
    """Writes one result for each case, with its steps, ledger rows and artifacts."""
    writer = _Writer(run_state.run, AllureFileLogger(folder))
    for case in cases:
        writer.case(case, run_state.scenarios.get(case.name))
    write_environment(folder, properties)


class _Writer:
    def __init__(self, run: Run, files: AllureFileLogger) -> None:
        self.run = run
        self.files = files

    def case(self, case: Case, state: ScenarioState | None) -> None:
        identity = sha256_hex(case.name.encode())
        verdicts = {"expected verdict": case.expected, "observed verdict": case.observed}
        result = allure.TestResult(
            uuid=str(uuid4()),
            name=case.name,
            fullName=case.name,
            historyId=identity,
            testCaseId=identity,
            status=allure_status(case.status),
            statusDetails=case.reason and allure.StatusDetails(message=f"{case.status}: {case.reason}"),
            parameters=[
                allure.Parameter(name, f"{value} (rehearsal)") for name, value in verdicts.items() if value
            ],
        )
        if state:
            planned, feature = state.planned, state.planned.scenario.feature.name
            labels = [("epic", planned.drill), ("feature", feature), ("story", planned.title)]
            labels += [("parentSuite", planned.drill), ("suite", feature), ("framework", "pytest-bdd")]
            labels += [("tag", tag) for tag in sorted(planned.tags | {"rehearsal"})]
            result.labels = [allure.Label(*label) for label in labels]
            result.start, result.stop = _milliseconds(state.start), _milliseconds(state.stop)
            result.steps = [self._step(step) for step in state.steps]
            result.attachments = self._attachments(state.fixture_rows)
        self.files.report_result(result)

    def _step(self, step: StepState) -> allure.TestStepResult:
        return allure.TestStepResult(
            name=step.text,
            status=allure_status(step.status),
            statusDetails=step.skip_reason
            and allure.StatusDetails(message=f"{step.status}: {step.skip_reason}"),
            start=_milliseconds(step.start),
            stop=_milliseconds(step.stop),
            attachments=self._attachments(step.rows),
        )

    def _attachments(self, rows: list[Row]) -> list[allure.Attachment]:
        bodies = {"ledger rows": msgspec.json.format(msgspec.json.encode(rows))} if rows else {}
        for artifact in (row.artifact for row in rows if row.artifact):
            bodies[Path(artifact).name] = (self.run.directory / artifact).read_bytes()
        return [self._attach(name, body) for name, body in bodies.items()]

    def _attach(self, name: str, body: bytes) -> allure.Attachment:
        source = f"{sha256_hex(body)[:32]}-attachment.json"
        self.files.report_attached_data(body, source)
        return allure.Attachment(name, source, "application/json")


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)
