"""Finds, copies and reads the files that release 0.1.0 wrote."""

import json
import lzma
import shutil
from pathlib import Path

DATA = Path(__file__).with_name("data") / "0.1.0"
HOME = "/home/lead"  # stands for the folder in which a stored offboarding ran
SCANNED_BUCKET = "stored-scan"
# The stored offboardings, each named after the function in `stages` that made it.
STOPS = ("before_destroy", "at_step_up", "killed_after_scheduling", "killed_after_controller", "blocked")


def restore(name, folder):
    """Copies a folder of the data into `folder`, as it would be had 0.1.0 run there."""
    shutil.copytree(DATA / name, folder, dirs_exist_ok=True)
    for packed in list(folder.rglob("*.xz")):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()
    for file in (*folder.glob("evidence/*/pinned.json"), *folder.glob("status.expected.json")):
        file.write_text(file.read_text().replace(HOME, str(folder)))
    return folder


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def json_of(done, *, expect):
    """Checks a finished command's exit code, and returns the JSON that it printed."""
    assert done.returncode == expect, done.stdout + done.stderr
    return json.loads(done.stdout)


def only(keys, record):
    return {key: record[key] for key in keys}
