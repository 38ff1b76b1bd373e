import re

import numpy as np
import pytest
from projects import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_first_operator_works_as_shown(project):
    readme = (ROOT / "README.md").read_text("utf-8")
    declaration, program = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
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
