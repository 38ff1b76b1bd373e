import re

import numpy as np
import pytest
from projects import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)


def test_the_formula_is_the_one_that_its_declaration_gets(project):
    project.write("defs/shown.py", f"import opgen as og\n{blocks('python')[0]}")
    project.build()
    assert blocks("math")[0] in (project.package / "README.md").read_text("utf-8")


def test_the_first_operator_works_as_shown(project):
    _, declaration, program = blocks("python")
    project.write("defs/snake.py", declaration)
    assert project.opgen("build").status == 0
    printed = np.array(project.python(program).strip("[] \n").split(), float)
    x = np.linspace(-2, 2, 6).reshape(2, 3)
    np.testing.assert_allclose(printed, (x * np.sin(2 * x) - np.sin(x) ** 2).sum(0), atol=1e-5)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
