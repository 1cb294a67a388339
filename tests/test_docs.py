"""The manual's examples run, and its reference is true.

Python blocks always run. A shell block runs if it has only `bigclust` commands and names no URL. Of the
others, which install things, need S3 or run benchmarks, the `bigclust` commands are parsed.
"""

import inspect
import io
import re
import runpy
import shlex
import zipfile
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
import zarr
from PIL import Image

import bigclust
from bigclust.cli import main
from bigclust.validity.indices import INDICES

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TUTORIAL = "tutorial.md"  # It makes its own files.
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def commands_of(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines())
    return [words for words in lines if words]


def blocks_of(name):
    """Each block's language and code, and whether it runs."""
    for language, code in FENCE.findall(PAGES[name].read_text()):
        if language == "python":
            yield language, code, True
        elif language in ("sh", ""):
            yield "sh", code, "://" not in code and all(words[0] == "bigclust" for words in commands_of(code))


def defects(first, rows):
    random, kinds = np.random.default_rng(first), np.arange(rows) % 3
    values = random.normal(size=(rows, 3)) + 8 * np.eye(3)[kinds]
    return pd.DataFrame(values, columns=["length", "width", "grey"]).assign(
        defect=[f"D-{number:03}" for number in range(first, first + rows)],
        coil=random.choice(["A", "B"], rows),
        camera=random.choice(["top", "bottom"], rows),
        **{"class": np.array(["crack", "inclusion", "stain"])[kinds]},
    )


def png(pixels):
    Image.fromarray(pixels.astype("u1")).save(content := io.BytesIO(), "png")
    return content.getvalue()


def make_inputs(text):
    """The files that the examples name."""
    random, table = np.random.default_rng(0), defects(0, 240)
    table.assign(**{"class": table["class"].where(table.index < 60)}).to_csv("defects.csv", index=False)
    defects(240, 60).to_csv("today.csv", index=False)
    zarr.create_array("features.zarr", data=table.iloc[:, :3].to_numpy())
    Path("new_defect.png").write_bytes(png(random.integers(0, 255, (16, 16))))
    with zipfile.ZipFile("images.zip", "w") as images, zipfile.ZipFile("masks.zip", "w") as masks:
        for number in range(24):
            name = f"{('crack', 'stain')[number % 2]}/{number}.png"
            images.writestr(name, png(random.integers(0, 120 * (1 + number % 2), (16, 16))))
            masks.writestr(
                name, png(np.pad(np.full((2 + number % 8, 9), 255), ((2, 12 - number % 8), (3, 4))))
            )
    for store, source, options in [
        ("defects.zarr", table, {"id": "defect"}),
        ("images.zarr", "images.zip", {}),
    ]:
        if store in text:
            bigclust.ingest_data(source, store, **options)
    if "bigclust review out " in text:  # A block with the app cannot run, but later ones need its folder.
        bigclust.run("defects.csv", "out")


def fill_in(review):
    rows = pd.read_csv(review, dtype=str)
    rows.assign(label=np.resize(["crack", "inclusion", "stain"], len(rows))).to_csv(review, index=False)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name == TUTORIAL else pytest.mark.slow)
        for name in PAGES
        if any(runs for *_, runs in blocks_of(name))
    ],
)
def test_the_examples_run_in_order(name, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name != TUTORIAL:
        make_inputs(PAGES[name].read_text())
    names = {}
    for language, code, runs in blocks_of(name):
        if language == "python":
            exec(compile(code, name, "exec"), names)
        elif runs:
            for _, *arguments in commands_of(code):
                if arguments[0] == "label":
                    fill_in(arguments[2])
                result = command(*arguments)
                assert result.exit_code == 0, f"{shlex.join(arguments)}\n{result.stderr}"
    if name == TUTORIAL:
        assert len(Path("clusters.csv").read_text().splitlines()) == 3001


@pytest.mark.parametrize("name", PAGES)
def test_every_command_parses(name):
    for code in (code for language, code, _ in blocks_of(name) if language == "sh"):
        for words in (words for words in commands_of(code) if Path(words[0]).name == "bigclust"):
            main.commands[words[1]].make_context(words[1], words[2:])


def options_of(command):
    options = (each for each in command.params if isinstance(each, click.Option))
    return {name for each in options for name in (*each.opts, *each.secondary_opts)}


@pytest.mark.parametrize("name", PAGES)
def test_every_option_in_the_text_exists(name):
    known = {"--help"}.union(*map(options_of, main.commands.values()))
    for script in ROOT.glob("benchmarks/*.py"):
        known |= set(re.findall(r'add_argument\(\s*"(--[\w-]+)"', script.read_text()))
    for quoted in re.findall(r"`([^`]+)`", FENCE.sub("", PAGES[name].read_text())):
        if quoted.startswith(("--", "bigclust ")):
            assert set(re.findall(r"--[a-z][\w-]*", quoted)) <= known, quoted


def reference_rows(heading):
    section = PAGES["reference.md"].read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return [re.split(r"(?<!\\)\|", line)[1:-1] for line in section.splitlines() if line.startswith("| `")]


def test_the_reference_has_each_command_and_its_declared_options():
    assert {row[0].split()[1].strip("`") for row in reference_rows("Commands")} == set(main.commands)
    table = runpy.run_path(str(ROOT / "docs/options_table.py"))["table"]()
    assert table in PAGES["reference.md"].read_text(), "run `make reference`"


def test_the_reference_has_each_public_name_and_signature():
    entries = [entry for row in reference_rows("Python") for entry in re.findall(r"`(.+?)`", row[0])]
    errors = {"InputError", "ChunkError", "ClusteringWarning"}  # They are in the text above the tables.
    assert {entry.partition("(")[0] for entry in entries} | errors == set(bigclust.__all__)
    for entry in (entry for entry in entries if "(" in entry):
        real = inspect.signature(getattr(bigclust, name := entry.partition("(")[0]))
        bare = [each.replace(annotation=each.empty) for each in real.parameters.values()]
        # The options are in a table of their own.
        pattern = re.escape(entry).replace(re.escape("..."), ".*")
        assert re.fullmatch(pattern, f"{name}{inspect.Signature(bare)}")


def test_the_help_and_the_docstring_of_run_are_complete():
    options = [each for each in main.commands["run"].params if isinstance(each, click.Option)]
    assert all(name in next(each.help for each in options if each.name == "indices") for name in INDICES)
    elsewhere = {"as_json", *inspect.signature(bigclust.connected).parameters}
    parameters = set(inspect.signature(bigclust.run).parameters)
    assert {each.name for each in options} - elsewhere <= parameters <= set(bigclust.run.__doc__.splitlines())


def test_every_link_leads_somewhere():
    for page in PAGES.values():
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
