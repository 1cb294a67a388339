"""A table's column of pictures: finding it, the folder of its paths, and its features."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bigclust.data.feature_store import Layout
from bigclust.data.locations import is_remote
from bigclust.errors import InputError
from bigclust.images.column import ImageColumn, holds_pictures
from bigclust.images.describer import Describer
from bigclust.ingest.readers.cells import is_text, to_text
from bigclust.ingest.readers.table import Field, Table
from bigclust.options import Location


def find_pictures(table: Table, fields: Sequence[Field]) -> str | None:
    """The only column of images or their paths, if there is one."""
    scalars = (each for each in fields if each.element is None)
    found = {each.name for each in scalars if holds_pictures(table.head.column(each.column))}
    return found.pop() if len(found) == 1 else None


def open_pictures(table: Table, field: Field, store: Path) -> ImageColumn:
    """Paths are relative to the table's folder or, since a table may be a folder, to one further up."""
    if is_remote(table.name) and not table.is_live:
        return ImageColumn(posixpath.dirname(table.name), store)
    file, head = Path(table.name).absolute(), table.head.column(field.column)
    folders = file.parents if os.path.exists(file) else [Path.cwd()]  # noqa: PTH110
    first = next(filter(None, to_text(head).to_pylist()), "") if is_text(head.type) else ""
    holders = (folder for folder in folders if os.path.exists(folder / first.replace("\\", "/")))  # noqa: PTH110
    return ImageColumn(str(next(holders, folders[0])), store)


def with_picture_features(layout: Layout, table: Table, encoder: Location) -> Layout:
    if not (fields := table.all_named(layout.roles.image)):
        raise InputError(f"--encoder describes pictures. Name their column of {table.name} in --image.")
    bits = open_pictures(table, fields[0], Path()).camera_depth(table.head.column(fields[0].column))
    describer = Describer.new(encoder, bits)
    if twice := table.all_named(*describer.columns):
        raise InputError(
            f"{table.name} has the pictures' features already, such as {twice[0].name!r}. Omit --encoder."
        )
    groups = layout.groups + describer.groups(len(layout.columns))
    return replace(
        layout, columns=layout.columns + describer.columns, groups=groups, encoder=describer.record
    )
