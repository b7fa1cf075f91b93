"""The Allure report, as a browser sees it."""

import base64
import json
import re
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from msgspec.structs import replace

from lastrites.errors import InvalidError, UnavailableError
from lastrites.evidence.run import Run
from lastrites.model.statement import Case
from lastrites.report import allure_input, allure_tool
from lastrites.report.certificate import render_certificate
from lastrites.report.render import write_reports
from tests.support import bundles, sample_bundles
from tests.support.browser import printed_pages, visit
from tests.support.sample_bundles import HOSTILE, HOSTILE_AS_TEXT, verified

RECORDED = {
    "name": HOSTILE,
    "status": "passed",
    "descriptionHtml": HOSTILE,
    "links": [{"name": "a link", "url": "javascript:console.log('ran')"}],
    "labels": [{"name": "feature", "value": HOSTILE}, {"name": "tag", "value": HOSTILE}],
    "steps": [{"name": f"Given {HOSTILE}", "status": "passed"}],
    "attachments": [{"name": HOSTILE, "source": "a-attachment.html", "type": "text/html"}],
}


def with_recorded(out, result):
    """A bundle whose one recorded result is `result`, for a case that its statement says failed."""
    case = Case(HOSTILE, "failed", reason=HOSTILE)
    bundle = sample_bundles.drill(
        out, case, outcome="failed", target=replace(bundles.SANDBOX, backend=HOSTILE)
    )
    (folder := bundle / "artifacts" / "allure").mkdir()
    (folder / "a-result.json").write_text(json.dumps(result))
    (folder / "a-attachment.html").write_text(f"attached {HOSTILE}")
    bundles.resign(bundle)
    return verified(bundle)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("allure")
    write_reports(with_recorded(out, RECORDED), out / "reports")
    return out / "reports" / "allure-report.html"


def results_in(report):
    embedded = re.findall(r'd\("data/test-cases/[^"]+","([^"]+)"\)', report.read_text())
    return {result["name"]: result for result in (json.loads(base64.b64decode(text)) for text in embedded)}


def test_status_comes_from_the_statement_and_steps_from_the_rows(report):
    results = results_in(report)
    assert {name: result["status"] for name, result in results.items()} == {
        "shred": "passed",
        "staged": "passed",
        HOSTILE_AS_TEXT: "failed",
    }
    assert results["shred"]["testStage"]["steps"][-1]["name"] == "verdict: destroyed, observed"
    assert results["shred"]["parameters"][1]["value"] == "destroyed (rehearsal)"


def test_every_view_is_marked_fetches_nothing_and_shows_names_as_text(report):
    result = results_in(report)[HOSTILE_AS_TEXT]
    attachment = result["testStage"]["attachments"][0]["uid"]
    for fragment, expected in {
        "": f"Backend {HOSTILE_AS_TEXT}",
        "#behaviors": HOSTILE_AS_TEXT,
        f"#testresult/{result['uid']}": f"Given {HOSTILE_AS_TEXT}",
        f"#testresult/{result['uid']}?attachment={attachment}": f"attached {HOSTILE_AS_TEXT}",
    }.items():
        page, logged = visit(report, fragment)
        banner = f"REHEARSAL on {HOSTILE_AS_TEXT}"
        assert banner in page.text
        assert expected in page.text.replace(banner, "")
        assert page.text.count("{{7*7}}&amp;") == page.text.count("[2J")
        assert logged == []  # a blocked request would be logged, as would our script
        assert not [
            pair for pair in page.attributes if pair[0] == "onerror" or "javascript:" in (pair[1] or "")
        ]
    assert "googletagmanager" not in report.read_text()


def test_the_browser_would_refuse_and_log_any_request(report):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        image = f'<img src="http://127.0.0.1:{server.server_port}/pixel">'
        (baited := report.with_name("baited.html")).write_text(report.read_text() + image)
        _, logged = visit(baited)
        server.shutdown()
    assert asked == []
    assert "Content Security Policy" in logged[0]


def test_every_printed_page_is_marked(report):
    assert {"REHEARSAL on" in page for page in printed_pages(report)} == {True}


def test_an_attachment_cannot_name_a_file_outside_the_bundle(tmp_path):
    (tmp_path / "outside").write_text("private")
    bundle = with_recorded(
        tmp_path, RECORDED | {"attachments": [{"name": "a", "source": "../../../../outside"}]}
    )
    with pytest.raises(InvalidError, match="missing"):
        allure_input.write_allure_input(bundle, tmp_path / "input")


def test_what_is_too_large_to_show_is_pointed_to(tmp_path, monkeypatch):
    monkeypatch.setattr(allure_input, "MAX_STEPS", 8)
    monkeypatch.setattr(allure_input, "MAX_ATTACHMENT_BYTES", 10)
    bundle = verified(bundles.blocked_bundle(tmp_path))
    allure_input.write_allure_input(bundle, tmp_path / "input")
    assert "earlier rows: see the ledger" in next((tmp_path / "input").glob("*-result.json")).read_text()
    texts = [path.read_text() for path in (tmp_path / "input").glob("*-attachment.json")]
    assert any(
        re.fullmatch(r"Too large.* artifacts/\d+-baseline.json in the bundle.", text) for text in texts
    )


def test_a_long_ledger_is_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(allure_input, "MAX_STEPS_IN_ALL", 10)
    shred = bundles.Shred(Run(tmp_path))
    for _ in range(400):
        shred.write("note", detail="x" * 20_000)
    bundle = verified(shred.seal())
    render_certificate(bundle)  # loads the templates
    tracemalloc.start()
    try:
        render_certificate(bundle)
        allure_input.write_allure_input(bundle, tmp_path / "input")
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_with_an_old_node_and_an_empty_cache_both_are_fetched(tmp_path, monkeypatch):
    for name in ("node", "npm"):
        (tmp_path / name).write_text('#!/bin/sh\n[ "$1" = --version ] && echo v18.20.0\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(allure_tool, "cache_dir", lambda: tmp_path / "cache")
    write_reports(verified(bundles.blocked_bundle(tmp_path, **bundles.REAL)), tmp_path / "reports")
    report = tmp_path / "reports" / "allure-report.html"
    assert results_in(report)["shred"]["status"] == "passed"
    assert "REHEARSAL" not in report.read_text()


def test_a_failed_install_is_explained_and_leaves_the_certificate(tmp_path, monkeypatch):
    (tmp_path / "npm").write_text("#!/bin/sh\necho no network >&2; exit 1\n")
    (tmp_path / "npm").chmod(0o755)
    monkeypatch.setattr(allure_tool, "_node_and_npm", lambda: (tmp_path / "node", tmp_path / "npm"))
    monkeypatch.setattr(allure_tool, "cache_dir", lambda: tmp_path / "cache")
    for _ in range(2):
        with pytest.raises(UnavailableError, match="could not install Allure from npm: no network"):
            write_reports(verified(bundles.blocked_bundle(tmp_path)), tmp_path / "reports")
    assert [path.name for path in (tmp_path / "reports").iterdir()] == ["certificate.html"]
