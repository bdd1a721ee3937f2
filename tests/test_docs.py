"""The manual's examples run, and print what it says they do."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def run(*arguments, cwd):
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, check=True, text=True, capture_output=True
    ).stdout


def test_the_readmes_job_prints_its_output(tmp_path):
    readme = (ROOT / "README.md").read_text()
    code, output = re.search(r"```python\n(.*?)```\s*```text\n(.*?)```", readme, re.S).groups()
    assert run("-c", code, cwd=tmp_path) == output


def test_the_demo_reports_each_product(tmp_path):
    assert len(run(ROOT / "examples" / "demo.py", cwd=tmp_path).splitlines()) == 5
