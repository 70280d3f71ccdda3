import re
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {
    page.name: examples
    for page in [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
        *ROOT.glob("tests/saved/*.md"),
    ]
    if (examples := EXAMPLE.findall(page.read_text("utf-8")))
}


@pytest.mark.parametrize("name", PAGES)
def test_the_examples_run(name, tmp_path, monkeypatch, capsys):
    """A comment of the form `# -> text` after a `print` gives its output."""
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    source = "\n".join(PAGES[name])
    exec(compile(source, name, "exec"), {})
    pyplot.close("all")
    printed = iter(capsys.readouterr().out.splitlines())  # so that each line counts once
    for shown in re.findall(r"^print\(.*  # -> (.*)", source, re.MULTILINE):
        assert shown in printed
    for picture in tmp_path.glob("*.png"):
        assert (ROOT / "docs/figures" / picture.name).exists()
