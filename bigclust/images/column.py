"""A table's column of pictures: paths, or the files' own bytes."""

import hashlib
import io
import os
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import Layout
from bigclust.errors import InputError
from bigclust.images.describer import Describer
from bigclust.images.describing import camera_depth, describe_frames
from bigclust.images.discovery import NAMED_IN_A_NOTE
from bigclust.images.files import SUFFIXES
from bigclust.images.frames import Frame
from bigclust.options import Location
from bigclust.text import and_more, counted

_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"BM")


def holds_pictures(values: pa.Array) -> bool:
    """Whether nearly all the values that are there are images or their paths.

    Web addresses do not count: nothing is fetched from one unless `--image` names its column.
    """
    try:
        paths, contents = _paths_and_bytes(values[:1000])
    except InputError:
        return False
    present = [each for each in ([] if contents is None else contents.to_pylist()) if each]
    present = present or [path.strip() for path in paths.to_pylist() if path and path.strip()]
    return bool(present) and sum(map(_is_picture, present)) >= 0.9 * len(present)


class ImageColumn:
    """Turns a column's values into references and, given an encoder, into features.

    `base` is the folder to which paths are relative. Bytes are kept as tars in the folder `copies`, which
    their references call `final`. `like` is the layout of an earlier store, and `head` the
    column's first values, from which a new store takes its camera's bit depth.
    """

    def __init__(
        self,
        base: Location,
        copies: Location,
        final: Location,
        encoder: Location | None = None,
        like: Layout | None = None,
        head: pa.Array | None = None,
    ) -> None:
        self.base = os.fspath(base)
        self._copies, self._final = Path(copies), os.fspath(final)
        self._absent = self._unreadable = 0
        self._reasons: list[str] = []
        self.describer: Describer | None = None
        if like is not None and like.encoder:
            self.describer = Describer.like(like, encoder)
        elif encoder is not None:
            paths = [] if head is None else self._resolved(_paths_and_bytes(head)[0]).to_pylist()
            frames = [Frame.at(path) for path in paths if path]
            self.describer = Describer.new(encoder, bits=camera_depth(frames))

    def references(self, values: pa.Array) -> pa.Array:
        """Text for each row, empty where it has no picture."""
        paths, contents = _paths_and_bytes(values)
        references = self._resolved(paths)
        if contents is None:
            return references
        pictures = contents.to_pylist()
        kept = self._keep(list(filter(None, pictures)))
        return pc.coalesce(pa.array(map(kept.get, pictures), pa.string()), references)

    def describe(self, references: pa.Array) -> np.ndarray:
        """A row of features for each, NaN where there is no picture. Rows that share one share the work."""
        assert self.describer
        texts = references.to_pylist()
        distinct = {text: at for at, text in enumerate(dict.fromkeys(filter(None, texts)))}
        features = np.full((len(distinct) + 1, len(self.describer.columns)), np.nan, np.float32)
        done = 0
        for frames, described in describe_frames(
            list(map(self._frame, distinct)), self.describer, listed=False
        ):
            features[done : (done := done + len(frames))] = described.features
            reasons = [f"{f.name} ({why})" for f, why in zip(frames, described.problems, strict=True) if why]
            self._unreadable += len(reasons)
            self._reasons = (self._reasons + reasons)[:NAMED_IN_A_NOTE]
        self._absent += sum(not text for text in texts)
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
        paths = pc.replace_substring(pc.utf8_trim_whitespace(paths.fill_null("")), "\\", "/")
        paths = pc.replace_substring_regex(paths, r"^(file://|\./)", "")
        stands_alone = pc.match_substring_regex(paths, r"^($|/|[A-Za-z][\w+]*:/)")  # also a drive or a URL
        return pc.if_else(stands_alone, paths, pc.binary_join_element_wise(self.base.rstrip("/"), paths, "/"))

    def _keep(self, pictures: list[bytes]) -> dict[bytes, str]:
        """Named by their content, so that the same rows give the same references and none is overwritten."""
        names = {content: hashlib.sha256(content).hexdigest()[:16] for content in pictures}
        if not names:
            return {}
        shard = hashlib.sha256("".join(names.values()).encode()).hexdigest()[:16] + ".tar"
        self._copies.mkdir(parents=True, exist_ok=True)
        with (partial := self._copies / f"{shard}.partial").open("wb") as file:
            with tarfile.open(fileobj=file, mode="w") as tar:
                for content, name in names.items():
                    entry = tarfile.TarInfo(name)
                    entry.size = len(content)
                    tar.addfile(entry, io.BytesIO(content))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._copies / shard)
        return {content: f"{self._final}/{shard}/{name}" for content, name in names.items()}

    def _frame(self, text: str) -> Frame:
        is_copy = text.startswith(f"{self._final}/")
        return Frame.at(f"{self._copies}{text.removeprefix(self._final)}" if is_copy else text)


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
