"""The manual's examples run, and print what it says they do."""

import re
import subprocess
import sys
from pathlib import Path

import typer

from docstore.cli.commands import app

ROOT = Path(__file__).parent.parent


def run(*arguments, cwd):
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, check=True, text=True, capture_output=True
    ).stdout


def test_the_readmes_job_prints_its_output(tmp_path):
    readme = (ROOT / "README.md").read_text()
    code, output = re.search(r"```python\n(.*?)```\s*```text\n(.*?)```", readme, re.S).groups()
    assert run("-c", code, cwd=tmp_path) == output


def test_every_command_and_flag_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name, command in typer.main.get_command(app).commands.items():
        assert f"docstore {name}" in manual
        for parameter in command.params:
            assert all(flag in manual for flag in parameter.opts if flag.startswith("--"))


def test_the_list_of_operators_is_that_of_the_tables():
    assert (ROOT / "docs" / "operators.md").read_text() == run("scripts/operators.py", cwd=ROOT)
