"""What is said when OpenTofu fails."""

import os
import re
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from lastrites.config.workspace import Workspace
from lastrites.controller.tofu import TofuDestroyer
from lastrites.controller.tofu_cli import Tofu
from lastrites.controller.tofu_failure import explain
from lastrites.errors import LastritesError, UnavailableError

BACKEND = """
terraform {
  backend "s3" {
    bucket                      = "states"
    key                         = "acme"
    region                      = "us-east-1"
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
  }
}
"""


class EmptyBucket(BaseHTTPRequestHandler):
    """Holds nothing, and refuses the access key STRANGER."""

    def do_GET(self):
        status = 200 if "list-type" in self.path else 404
        self.send_response(403 if "STRANGER" in self.headers["Authorization"] else status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_HEAD(self):
        self.do_GET()

    def do_PUT(self):
        self.server.written.append(self.path)
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket():
    with HTTPServer(("127.0.0.1", 0), EmptyBucket) as server:
        server.written = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def environment(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "main.tf").write_text(BACKEND)
    return {
        "PATH": os.defpath,
        "HOME": str(tmp_path),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{bucket.server_port}",
        "AWS_ACCESS_KEY_ID": "STRANGER",
        "AWS_SECRET_ACCESS_KEY": "none",
    }


def test_a_mistyped_workspace_is_refused_and_not_created(bucket, environment, tenant, tmp_path):
    ours = environment | {"AWS_ACCESS_KEY_ID": "OURS"}
    Tofu(Workspace(tmp_path), tmp_path / "by-hand", ours).run("init")
    with pytest.raises(LastritesError) as caught:
        TofuDestroyer(Workspace(tmp_path, "acmee"), tmp_path / "private", ours).preview(tenant)
    assert bucket.written == []
    assert (caught.value.reason, str(caught.value)) == ("no-state", "the backend has no workspace 'acmee'")


def test_a_workspace_that_exists_is_read(tenant, tmp_path):
    (tmp_path / "main.tf").write_text('resource "terraform_data" "one" {}')
    workspace, environment = Workspace(tmp_path, "acme"), {"PATH": os.defpath}
    Tofu(workspace, tmp_path / "by-hand", environment).run("apply", "-auto-approve")
    assert len(TofuDestroyer(workspace, tmp_path / "private", environment).preview(tenant)) == 1


def test_a_backend_that_fails_gives_its_cause_and_a_log_that_stays(environment, tenant, tmp_path):
    workspace = Workspace(tmp_path)
    destroyer = TofuDestroyer(workspace, tmp_path / "private", environment)
    with pytest.raises(UnavailableError, match="not initialised") as caught:
        destroyer.plan(tenant, "destroy")
    assert caught.value.hint.startswith("Run `tofu init` there.")

    Tofu(workspace, tmp_path / "by-hand", environment | {"AWS_ACCESS_KEY_ID": "OURS"}).run("init")
    for act in (lambda: destroyer.plan(tenant, "destroy"), lambda: destroyer.preview(tenant)):
        with pytest.raises(UnavailableError, match=r"reach the state: S3 answered \w+ with 403") as caught:
            act()
        assert "tofu init" not in caught.value.hint
        assert "StatusCode: 403" in Path(re.search(r"is in (.+)\.$", caught.value.hint)[1]).read_text()


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (
            "│ Error: deleting S3 Object (hr/letter.pdf): operation error S3:\n"
            "│ DeleteObject, https response error StatusCode: 403, RequestID: 1, HostID: a+b=, api\n"
            "│ error AccessDenied: may not delete hr/letter.pdf",
            "S3 answered DeleteObject with 403 AccessDenied",
        ),
        (
            "operation error Secrets Manager: DeleteSecret, https response error StatusCode: 400, "
            "RequestID: 1, InvalidRequestException: correct-horse",
            "Secrets Manager answered DeleteSecret with 400 InvalidRequestException",
        ),
        (
            "\x1b[31m│\x1b[0m Error: No valid credential sources found",
            "it found no AWS credentials that work",
        ),
        ("Failed to refresh state: pq: password correct-horse", "its backend could not reach the state"),
        ("Error: correct-horse is not a number", None),
    ],
)
def test_nothing_of_the_output_is_quoted_but_the_call_that_failed(output, cause):
    failure = explain(output.encode(), "tofu")
    assert (failure and failure.cause) == cause
