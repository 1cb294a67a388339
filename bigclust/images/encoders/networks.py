"""The encoders: each turns a picture, and perhaps the defect's region in it, into a vector."""

import functools
import hashlib
import os
import threading
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bigclust.data.locations import not_installed
from bigclust.errors import InputError
from bigclust.images.encoders.preparation import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    coverage,
    resized,
    standardised,
)
from bigclust.images.encoders.weights import WEIGHTS_FILE, Published, digest_of

_PACKAGES = ("onnxruntime", "onnx", "safetensors", "huggingface_hub")
Session = Any
_sessions: dict[str, Session] = {}
_starting = threading.Lock()


@dataclass(frozen=True)
class Encoder:
    """Holds its graph, so that workers need neither the weights' file nor a network."""

    name: ClassVar[str]
    source: str  # what --encoder would be given to load it again
    digest: str  # of the weights
    graph: bytes = field(repr=False)

    @functools.cached_property
    def width(self) -> int:
        return len(self.encode(np.zeros((8, 8), np.uint8)))

    def encode(self, pixels: np.ndarray, region: np.ndarray | None = None) -> np.ndarray:
        raise NotImplementedError

    @property
    def _session(self) -> Session:
        return session_of(self.digest, self.graph)


def session_of(digest: str, graph: bytes) -> Session:
    """Single-threaded, and safe to call from many: Dask supplies the threads."""
    with _starting:
        if digest not in _sessions:
            # The official builds report their use to Microsoft, unless this is set before they load.
            os.environ["ORT_DISABLE_TELEMETRY"] = "1"
            import onnxruntime

            onnxruntime.disable_telemetry_events()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4  # Errors come as exceptions.
            _sessions[digest] = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        return _sessions[digest]


def _run(session: Session, batch: np.ndarray) -> list[np.ndarray]:
    """One picture at a time: its values then depend on no other's, and its maps stay in the cache."""
    return session.run(None, {session.get_inputs()[0].name: np.ascontiguousarray(batch)})


class _Pretrained(Encoder):
    """Pools the network's maps over the defect, and averages that with the same for the picture turned by a
    right angle, so that a scratch is of one kind whichever way it runs."""

    SIDE: ClassVar[int]
    STRIDE: ClassVar[int]  # pixels for each cell of the finest maps
    PUBLISHED: ClassVar[Published]

    def encode(self, pixels: np.ndarray, region: np.ndarray | None = None) -> np.ndarray:
        picture, weights = standardised(pixels, self.SIDE), coverage(region, self.SIDE // self.STRIDE)
        return self._pooled(np.stack([picture, np.rot90(picture)]), np.stack([weights, np.rot90(weights)]))

    def _pooled(self, views: np.ndarray, weights: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True)
class ResNet18(_Pretrained):
    """The mean of each map of the second and third stages. Their roots keep a few strong maps from ruling."""

    name = "resnet18"
    SIDE, STRIDE = 144, 8  # At 128, fine textures are told apart less well. 160 gains nothing.
    _GAINS = 1.5, 1  # The second stage tells small defects apart, but its roots spread half as far.
    PUBLISHED = Published(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    )

    grey_graph: bytes = field(repr=False)  # Its first convolution does a third of the work.

    def _pooled(self, views: np.ndarray, weights: np.ndarray) -> np.ndarray:
        session = session_of(f"{self.digest} grey", self.grey_graph) if views.shape[3] == 1 else self._session
        coarse = weights.reshape(2, -1, 2, weights.shape[2] // 2, 2).sum(axis=(2, 4))
        stages = zip(self._GAINS, _run(session, views), (weights, coarse), strict=True)
        roots = [gain * np.sqrt(np.einsum("vyxc,vyx->vc", maps, cells)) for gain, maps, cells in stages]
        return np.hstack(roots).mean(axis=0)


class DinoV2(_Pretrained):
    """The mean of the patches' tokens. The class token would describe the surroundings too."""

    name = "dinov2"
    SIDE, STRIDE = 126, 14
    PUBLISHED = Published(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    )

    def _pooled(self, views: np.ndarray, weights: np.ndarray) -> np.ndarray:
        views = np.broadcast_to(views, (*views.shape[:3], 3))
        # One at a time, since the graph takes the range of its integers from the whole batch.
        tokens = np.array([_run(self._session, view[None])[0][0, 1:] for view in views])
        return np.einsum("vp,vpc->vc", weights.reshape(2, -1), tokens).mean(axis=0)


class OnnxFile(Encoder):
    """Any network whose one input is a batch of images. Its first output is averaged over its maps, or gives
    its first token."""

    name = "encoder"
    _SIDE = 224  # where the graph leaves it open

    def encode(self, pixels: np.ndarray, region: np.ndarray | None = None) -> np.ndarray:
        [given] = self._session.get_inputs()
        count, *axes = (size if isinstance(size, int) and size > 0 else 0 for size in given.shape)
        channels_last = axes[2] in (1, 3) and axes[0] not in (1, 3)
        height, width, channels = axes if channels_last else (*axes[1:], axes[0])
        image = resized(pixels, width or self._SIDE, height or self._SIDE)
        values = np.atleast_3d(np.asarray(image.convert("L" if channels == 1 else "RGB")))
        if given.type != "tensor(uint8)":
            values = values / 255 if channels == 1 else (values - IMAGENET_MEAN) / IMAGENET_DEVIATION
            values = values.astype({"tensor(float16)": "f2", "tensor(double)": "f8"}.get(given.type, "f4"))
        batch = np.repeat((values if channels_last else values.transpose(2, 0, 1))[None], count or 1, axis=0)
        output = _run(self._session, batch)[0][0].astype(np.float32)
        if output.ndim == 3:
            return output.mean(axis=(0, 1) if channels_last else (1, 2))
        return output[0] if output.ndim == 2 else output.ravel()


_BUILT_IN: dict[str, type[_Pretrained]] = {kind.name: kind for kind in (ResNet18, DinoV2)}


def load_encoder(source: str) -> Encoder:
    """From a name, a folder of weights, or an ONNX file."""
    path = Path(source).expanduser().absolute()
    if source not in _BUILT_IN and not path.exists():
        raise InputError(
            f"There is no encoder {source!r}. Give resnet18, dinov2, a folder of their weights, "
            "or an ONNX file."
        )
    if not all(map(find_spec, _PACKAGES)):
        raise not_installed("--encoder", "bigclust[encoder]")
    if source in _BUILT_IN:
        published = _BUILT_IN[source].PUBLISHED
        return _from_weights(source, published.fetch(source), published.sha256)
    if path.suffix.lower() == ".onnx":
        return _from_onnx(path)
    file = path / WEIGHTS_FILE if path.is_dir() else path
    if file.suffix != ".safetensors" or not file.is_file():
        raise InputError(
            f"{source} is neither an ONNX file nor a folder with {WEIGHTS_FILE}. Other weights may hold "
            "code, and are not read: save them as safetensors, or export the network to ONNX."
        )
    return _from_weights(str(path), file, digest_of(file))


@functools.lru_cache(maxsize=2)
def _from_weights(source: str, file: Path, digest: str) -> Encoder:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from bigclust.images.encoders import dinov2, resnet

    try:
        weights = {name: values.astype(np.float32) for name, values in load_file(file).items()}
        # Deeper networks have all these weights too, and more.
        if "layer3.1.conv2.weight" in weights and "layer1.2.conv1.weight" not in weights:
            return ResNet18(
                source, digest, *(resnet.build(weights, ResNet18.SIDE, depth) for depth in (3, 1))
            )
        return DinoV2(source, digest, dinov2.build(weights, DinoV2.SIDE))
    except (SafetensorError, KeyError, ValueError, TypeError):
        raise InputError(
            f"{file} does not hold the weights of ResNet-18 or DINOv2-small. Copy it again or, for another "
            "network, give an ONNX file."
        ) from None


def _from_onnx(path: Path) -> Encoder:
    import onnx

    try:
        graph = onnx.load(path).SerializeToString()  # with the weights that lie beside it
        encoder = OnnxFile(str(path), hashlib.sha256(graph).hexdigest(), graph)
        if encoder.width:
            return encoder
        reason = "its output is empty"
    except Exception as error:  # Protobuf and the runtime each have errors of their own.
        reason = str(error)[:300]
    raise InputError(
        f"{path} cannot describe an image ({reason}). It must be an ONNX graph whose one input "
        "is a batch of images."
    )
