"""A table's column of pictures: paths, or the files' own bytes."""

import hashlib
import io
import os
import posixpath
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from bigclust.data.feature_store import Layout
from bigclust.data.locations import is_remote
from bigclust.errors import InputError
from bigclust.images.describer import Describer
from bigclust.images.describing import camera_depth, describe_frames
from bigclust.images.files import SUFFIXES, ImageFile
from bigclust.images.frames import NAMED_IN_A_NOTE, Frame
from bigclust.options import Location
from bigclust.text import and_more, counted

_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"BM")


def holds_pictures(values: pa.Array) -> bool:
    """Whether nearly all the values that are there are images or their paths.

    Web addresses do not count: nothing is fetched from one unless `--image` names its column.
    """
    if not (_is_text_or_bytes(values.type) or _is_picture_struct(values.type)):
        return False
    present = [each for each in map(_content, values.drop_null()[:1000].to_pylist()) if each]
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
            paths = [each for each in map(_content, [] if head is None else head.to_pylist()) if each]
            files = [ImageFile.at(self._resolved(each)) for each in paths if isinstance(each, str)]
            self.describer = Describer.new(encoder, bits=camera_depth(files))

    def references(self, values: pa.Array) -> pa.Array:
        """Text for each row, empty where it has no picture."""
        if not (
            _is_text_or_bytes(values.type)
            or _is_picture_struct(values.type)
            or values.null_count == len(values)
        ):
            raise InputError("--image names a column that holds neither paths nor images. Name another.")
        contents = list(map(_content, values.to_pylist()))
        kept = self._keep([each for each in contents if isinstance(each, bytes) and each])
        return pa.array(
            [
                "" if not each else kept[each] if isinstance(each, bytes) else self._resolved(each)
                for each in contents
            ],
            pa.string(),
        )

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

    def _resolved(self, path: str) -> str:
        if is_remote(path):
            return path
        path = path.removeprefix("file://").replace("\\", "/")
        return (
            os.path.normpath(path)
            if Path(path).is_absolute()
            else posixpath.join(self.base, path.removeprefix("./"))
        )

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


def _is_text_or_bytes(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return "string" in str(kind).split("_") or "binary" in str(kind).split("_")


def _is_picture_struct(kind: pa.DataType) -> bool:
    """As Hugging Face's data sets keep them."""
    return pa.types.is_struct(kind) and {"bytes", "path"} <= {field.name for field in kind}


def _content(value: dict[str, bytes | str] | bytes | str | None) -> bytes | str | None:
    if isinstance(value, dict):
        value = value["bytes"] or value["path"]
    return value.strip() if isinstance(value, str) else value


def _is_picture(content: bytes | str) -> bool:
    if isinstance(content, bytes):
        return content.startswith(_SIGNATURES)
    name = content.partition("#xywh=")[0].lower()
    return name.endswith(SUFFIXES) and not name.startswith(("http://", "https://", "ftp://"))
