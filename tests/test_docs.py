import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_tutorial_runs(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    ):
        if language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                assert command(*shlex.split(line)[1:]).exit_code == 0, line
    assert len((tmp_path / "clusters.csv").read_text().splitlines()) == 3001


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
