"""Runs the code in the README and the docs, and follows their links."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import widestep

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def code_of(page):
    """Blocks marked for the trainers' own test target are left to it."""
    blocks = re.findall(r"^(<!-- trainers -->\n)?```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return "\n".join(code for marked, code in blocks if not marked)


@pytest.mark.long
@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_code_runs(page, tmp_path):
    (tmp_path / "sample.py").write_text(code_of(page))
    done = subprocess.run([sys.executable, "sample.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in PAGES[0].read_text()] == []


def test_the_api_reference_names_everything_public():
    modules = [widestep, widestep.spaces, widestep.wrappers, widestep.sb3, widestep.distributed]
    public = {f"{each.__name__}.{name}" for each in modules for name in each.__all__}
    public.add("widestep.tianshou.make_vec_env")  # Only the trainers' tests install Tianshou.
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs" / "reference" / "api.md").read_text(), re.MULTILINE)
    assert {name for name in listed if "._" not in name} == public - {each.__name__ for each in modules}
