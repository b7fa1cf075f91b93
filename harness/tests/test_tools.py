import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lastrites.errors import UnavailableError
from lastrites.tools import CACHE_VARIABLE, COMPLETE, PINS, find_tool, install_once, package_prefix
from tests.support.cli import lastrites

FIND_OPA = """
from lastrites.cli.logs import configure_logging
from lastrites.tools import package_prefix

configure_logging(verbose=False)
print(package_prefix("opa"))
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_program_on_path_comes_first(tmp_path, cache, monkeypatch):
    (tmp_path / "vault").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_tool("vault") == tmp_path / "vault"
    assert not cache.exists()


def test_a_cached_program_is_found_by_its_own_name(cache, monkeypatch):
    prefix = cache / "tools" / f"opentofu-{PINS['opentofu']}"
    prefix.mkdir(parents=True)
    (prefix / COMPLETE).touch()
    monkeypatch.setenv("PATH", "")
    assert find_tool("tofu") == prefix / "bin/tofu"


def test_a_full_cache_is_never_written_to(cache):
    (prefix := cache / "tools/allure").mkdir(parents=True)
    (prefix / COMPLETE).touch()
    os.utime(prefix.parent, (0, 0))  # root could write to it whatever its mode
    install_once(prefix, "Allure", lambda: pytest.fail("it was installed again"))
    assert prefix.parent.stat().st_mtime == 0


def test_two_processes_install_once_and_replace_an_interrupted_install(cache):
    prefix = cache / "tools" / f"opa-{PINS['opa']}"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/opa").write_text("cut short")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([sys.executable, "-c", FIND_OPA], **pipes) for _ in range(2)]
    outputs, errors = zip(*(process.communicate(timeout=600) for process in both), strict=True)
    assert outputs == (f"{prefix}\n",) * 2, errors
    assert "".join(errors).count("Installing opa") == 1
    assert PINS["opa"] in subprocess.check_output([prefix / "bin/opa", "version"], text=True)


def test_no_network_is_explained(cache):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as refusing_proxy:
        threading.Thread(target=refusing_proxy.serve_forever, args=(0.01,)).start()
        environment = os.environ | {"HTTPS_PROXY": f"http://127.0.0.1:{refusing_proxy.server_port}"}
        done = subprocess.run(
            [sys.executable, "-c", FIND_OPA], env=environment, capture_output=True, text=True
        )
        refusing_proxy.shutdown()
    assert f"UnavailableError: could not install opa {PINS['opa']} from conda-forge" in done.stderr
    assert "With no network" in done.stderr
    assert not list(cache.glob(f"tools/*/{COMPLETE}"))


def test_a_cache_that_cannot_be_written_is_explained(cache):
    cache.touch()
    with pytest.raises(UnavailableError) as caught:
        package_prefix("opa")
    assert CACHE_VARIABLE in caught.value.hint


def test_fetch_fills_the_cache_even_with_the_program_on_path(tmp_path, cache, monkeypatch):
    (tmp_path / "opa").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    unknown = lastrites("fetch", "opa", "valut")
    assert (unknown.returncode, "They are: " in unknown.stderr, cache.exists()) == (2, True, False)
    assert lastrites("fetch", "opa").returncode == 0
    assert (cache / "tools" / f"opa-{PINS['opa']}" / "bin/opa").exists()
