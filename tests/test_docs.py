"""The manual's examples run, and print what it says they do."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from docstore.cli.commands import app

ROOT = Path(__file__).parent.parent


def run(*arguments, cwd):
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, check=True, text=True, capture_output=True
    ).stdout


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def clone(tmp_path):
    for name in "fixtures", "examples":
        (tmp_path / name).symlink_to(ROOT / name)
    return tmp_path


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], ids=lambda x: x.name)
def test_python_examples_print_what_the_page_says(page, clone):
    (clone / "page.py").write_text("\n".join(blocks(page, "python")))
    assert run("page.py", cwd=clone) == "".join(blocks(page, "text"))


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "sh")], ids=lambda x: x.name)
def test_command_examples_run(page, clone):
    command = f'docstore() {{ {shlex.quote(sys.executable)} -m docstore "$@"; }}'
    script = "\n".join([command, *blocks(page, "sh")])
    done = subprocess.run(["sh", "-ec", script], cwd=clone, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_tutorials_commands_print_what_it_says(clone):
    sessions = "".join(blocks(ROOT / "docs" / "tutorial.md", "console"))
    commands = re.findall(r"^\$ docstore ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE)
    assert len(commands) == sessions.count("$ docstore") > 0
    for arguments, printed in commands:
        assert (
            run("-m", "docstore", *shlex.split(arguments.replace("\\\n", "")), cwd=clone) == printed
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [each.lower().replace(" ", "-") for each in headings]


def test_every_command_and_flag_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name, command in app.commands.items():
        assert f"docstore {name}" in manual
        for parameter in command.params:
            assert all(flag in manual for flag in parameter.opts if flag.startswith("--"))


def test_the_list_of_operators_is_that_of_the_tables():
    assert (ROOT / "docs" / "operators.md").read_text() == run("scripts/operators.py", cwd=ROOT)
