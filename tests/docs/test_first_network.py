import re
import runpy

from projects import ROOT


def test_the_demo_network_learns(capsys):
    runpy.run_path(str(ROOT / "examples" / "first_network.py"), run_name="__main__")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    assert losses[-1] < losses[0] / 20
