"""The code in the tutorial and the reference pages runs, and their lists are complete."""

import re

import numpy as np
import pytest
from markdown_it import MarkdownIt
from projects import ROOT

import generated as ops
import opgen as og
from opgen.dsl.naming import RESERVED_OPERATORS


def parsed(path):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / path).read_text("utf-8"))


def fences(path, language):
    return [each.content for each in parsed(path) if each.type == "fence" and each.info == language]


def run(page):
    variables = {"__name__": "page"}
    exec("\n".join(fences(f"docs/{page}.md", "python")), variables)
    return variables


@pytest.mark.parametrize("page", ["tutorial", "calling"])
def test_the_assertions_on_a_page_hold(page):
    assert any("assert " in block for block in fences(f"docs/{page}.md", "python"))
    run(page)


def test_the_declarations_in_the_language_reference_work():
    page = run("language")
    built = og.compile([each for each in page.values() if type(each) is type(page["huber"])])
    assert built.huber([[0.5, 3]], [[0, 0]]) == 2.625
    assert built.bag_sum([[1], [10]], [0, 1, 1], [2, 2, 0], num_bags=3).tolist() == [
        [10],
        [0],
        [11],
    ]
    states = built.rnn(np.ones((1, 3, 1)), [[2]], [[0.5]], [2])
    first = np.tanh(2)
    np.testing.assert_allclose(states.ravel(), [first, *[np.tanh(1 + 2 * first)] * 2])


def test_the_language_reference_is_complete():
    text = (ROOT / "docs" / "language.md").read_text("utf-8")
    assert set(re.findall(r"\bog\.(\w+)", text)) == set(og.__all__) - {"DeclarationError", "check"}
    assert set(re.findall(r"\bop\.(\w+)", text)) == {n for n in vars(og.Op) if n[0] != "_"}
    assert set(re.findall(r"`(\w+)`", text)) >= RESERVED_OPERATORS


def test_the_generated_reference_has_a_section_for_each_operator():
    names = [n for n in ops.__all__ if n not in RESERVED_OPERATORS and not n.endswith("_grad")]
    tokens = parsed("generated/README.md")
    titles = [
        tokens[n + 1] for n, each in enumerate(tokens) if each.tag == "h2" and each.nesting > 0
    ]
    assert [title.children[0].content for title in titles] == names
    assert sum(each.type == "table_open" for each in tokens) == len(names)
    formulas = fences("generated/README.md", "math")
    assert len(formulas) == len(names)
    for formula in formulas:
        # GitHub reads < and > as HTML even here, and forbids \operatorname.
        assert not re.search(r"[<>]|\\operatorname", formula)
        for opening, closing in [("{", "}"), (r"\left", r"\right"), (r"\begin", r"\end")]:
            assert formula.count(opening) == formula.count(closing)
