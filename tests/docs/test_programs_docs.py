"""The code of docs/programs.md runs, and prints what the page says."""

import re

from projects import ROOT

PAGE = ROOT / "docs" / "programs.md"


def test_the_code_of_the_page_prints_its_text_blocks(capsys):
    namespace, shown = {}, []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block, namespace)
        else:
            shown.append(block)
    assert capsys.readouterr().out == "".join(shown)
    assert namespace["fit"].success
