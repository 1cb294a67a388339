"""A table's column of pictures: paths, or the files' own bytes."""

import hashlib
import io
import posixpath
import re
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data import files
from bigclust.data.feature_store import PICTURES
from bigclust.errors import InputError
from bigclust.images.describer import Describer
from bigclust.images.describing import camera_depth, describe_frames
from bigclust.images.discovery import NAMED_IN_A_NOTE
from bigclust.images.files import SUFFIXES
from bigclust.images.frames import Frame
from bigclust.text import and_more, counted

_IN_A_STORE = rf"^.*/({PICTURES}/\w+\.tar/\w+)$"
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"BM")


def holds_pictures(values: pa.Array) -> bool:
    """Whether nearly all the values that are there are images or their paths.

    Web addresses do not count: nothing is fetched from one unless `--image` names its column.
    """
    try:
        paths, contents = _paths_and_bytes(values[:1000])
    except InputError:
        return False
    named = "(?i)" + "|".join(map(re.escape, SUFFIXES))
    if contents is None and not pc.match_substring_regex(paths, named).true_count:
        return False
    present = [each for each in ([] if contents is None else contents.to_pylist()) if each]
    present = present or [path.strip() for path in paths.to_pylist() if path and path.strip()]
    return bool(present) and sum(map(_is_picture, present)) >= 0.9 * len(present)


class ImageColumn:
    """Turns a column's values into references, and those into features.

    Paths are relative to the folder `base`. Bytes are kept as tars in the `store`, and named relative to it.
    """

    def __init__(self, base: str, store: Path) -> None:
        self._base, self._store = base, store
        self._absent = self._unreadable = 0
        self._reasons: list[str] = []

    def camera_depth(self, values: pa.Array) -> int:
        paths = self._resolved(_paths_and_bytes(values)[0].drop_null()).to_pylist()
        return camera_depth([Frame.at(path) for path in paths if path])

    def references(self, values: pa.Array) -> pa.Array:
        """Text for each row, empty where it has no picture."""
        paths, contents = _paths_and_bytes(values)
        coded = paths.fill_null("").dictionary_encode()  # Most are blank, or name the same few frames.
        references = self._resolved(coded.dictionary).take(coded.indices)
        if contents is None:
            return references
        pictures = contents.to_pylist()
        kept = self._keep(list(filter(None, pictures)))
        return pc.coalesce(pa.array(map(kept.get, pictures), pa.string()), references)

    def with_own_copies(self, references: pa.Array) -> pa.Array:
        """Pictures that lie in another store are copied, since that may be replaced or deleted."""
        held = references.filter(pc.match_substring_regex(references, _IN_A_STORE)).to_pylist()
        for archive in set(map(posixpath.dirname, held)):
            if not (copy := self._store / PICTURES / posixpath.basename(archive)).exists():
                files.write(str(copy), files.read(archive))  # Its name is a digest of its content.
        return pc.replace_substring_regex(references, _IN_A_STORE, r"\1")

    def describe(self, references: pa.Array, describer: Describer) -> np.ndarray:
        """A row of features for each, NaN where there is no picture. Rows that share one share the work."""
        texts = references.to_pylist()
        distinct = {text: at for at, text in enumerate(dict.fromkeys(filter(None, texts)))}
        paths = (f"{self._store}/{text}" if text.startswith(f"{PICTURES}/") else text for text in distinct)
        batches = []
        for frames, described in describe_frames(list(map(Frame.at, paths)), describer, listed=False):
            batches.append(described.features)
            reasons = [f"{f.name} ({why})" for f, why in zip(frames, described.problems, strict=True) if why]
            self._unreadable += len(reasons)
            self._reasons = (self._reasons + reasons)[:NAMED_IN_A_NOTE]
        self._absent += sum(not text for text in texts)
        features = np.vstack([*batches, np.full(len(describer.columns), np.nan, np.float32)])
        return features[[distinct.get(text, -1) for text in texts]]

    def notes(self) -> list[str]:
        notes = []
        if self._absent:
            notes.append(
                f"The pictures' features are missing in {counted(self._absent, 'row')} without a picture. "
                "--missing mean keeps such rows."
            )
        if self._unreadable:
            notes.append(f"Unreadable images: {and_more(self._reasons, NAMED_IN_A_NOTE, self._unreadable)}.")
        return notes

    def _resolved(self, paths: pa.Array) -> pa.Array:
        paths = pc.replace_substring(pc.utf8_trim_whitespace(paths), "\\", "/")
        paths = pc.replace_substring_regex(paths, r"^(file://|\./)", "")
        stands_alone = pc.match_substring_regex(paths, r"^($|/|[A-Za-z][\w+]*:/)")  # also a drive or a URL
        return pc.if_else(
            stands_alone, paths, pc.binary_join_element_wise(self._base.rstrip("/"), paths, "/")
        )

    def _keep(self, pictures: list[bytes]) -> dict[bytes, str]:
        """Named by their content, so that the same rows give the same references and none is overwritten."""
        names = {content: hashlib.sha256(content).hexdigest()[:16] for content in pictures}
        if not names:
            return {}
        shard = f"{PICTURES}/{hashlib.sha256(''.join(names.values()).encode()).hexdigest()[:16]}.tar"
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
            for content, name in names.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
        files.write(str(self._store / shard), packed.getvalue())
        return {content: f"{shard}/{name}" for content, name in names.items()}


def _paths_and_bytes(values: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    kind, no_paths = values.type, pa.nulls(len(values), pa.string())
    if pa.types.is_struct(kind) and {"bytes", "path"} <= {field.name for field in kind}:  # Hugging Face's
        return pc.struct_field(values, "path").cast(pa.string()), pc.struct_field(values, "bytes")
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return values.cast(pa.string()), None
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return no_paths, values
    if values.null_count == len(values):
        return no_paths, None
    raise InputError("--image names a column that holds neither paths nor images. Name another.")


def _is_picture(content: bytes | str) -> bool:
    if isinstance(content, bytes):
        return content.startswith(_SIGNATURES)
    name = content.partition("#xywh=")[0].lower()
    return name.endswith(SUFFIXES) and not name.startswith(("http://", "https://", "ftp://"))
