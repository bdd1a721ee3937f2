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


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_commands_print_what_the_page_says(page, clone):
    sessions = "".join(blocks(ROOT / page, "console"))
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
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def test_the_readme_leads_to_every_page():
    readme, *manual = PAGES
    assert [page.name for page in manual if f"(docs/{page.name})" not in readme.read_text()] == []


def test_every_command_and_flag_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name, command in app.commands.items():
        assert f"docstore {name}" in manual
        for parameter in command.params:
            assert all(flag in manual for flag in parameter.opts if flag.startswith("--"))


@pytest.mark.parametrize("name", ["operators", "reference"])
def test_a_generated_page_is_current(name):
    script, page = f"scripts/{name}.py", f"docs/{name}.md"
    assert (ROOT / page).read_text() == run(script, cwd=ROOT), f"run python {script} > {page}"
