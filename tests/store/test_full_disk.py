"""A write that meets a full disk changes nothing, says why, and works once there is room."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.full_disk import WRITES

ROUNDS = int(os.environ.get("ROUNDS", "4"))
# The mount belongs to a namespace of the test's own, so it needs no privilege and ends with it.
ON_A_SMALL_DISK = ["unshare", "-rm", "sh", "-ec", 'mount -t tmpfs -o size=32m tmpfs "$0"; "$@"']


@pytest.mark.slow
def test_every_kind_of_write(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.call([*ON_A_SMALL_DISK, disk, "true"]):
        pytest.skip("this needs Linux, and leave to mount a tmpfs in a namespace")
    writing = [sys.executable, "-m", "tests.full_disk", disk, tmp_path, str(1 + 60 / ROUNDS)]
    printed = subprocess.check_output(
        [*ON_A_SMALL_DISK, disk, *writing],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(disk)},
    )
    failures = dict(map(json.loads, printed.splitlines()))
    print(failures)
    assert list(failures) == list(WRITES)
    assert all(failures.values())
