import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import defect, features, noise, save

import bigclust
from bigclust.errors import InputError
from bigclust.images.encoders import networks
from bigclust.images.encoders.networks import DinoV2, ResNet18, load_encoder
from bigclust.ingest.images import describe, describe_as
from bigclust.ingest.pipeline import ingest

onnx = pytest.importorskip("onnx")
KINDS = ("scratch", "spot")


def channel_means(path, shape, kind=onnx.TensorProto.FLOAT, axes=(2, 3)):
    """A network that averages each channel."""
    make = onnx.helper
    nodes = [
        make.make_node("Cast", ["x"], ["f"], to=1),
        make.make_node("ReduceMean", ["f"], ["y"], axes=axes, keepdims=0),
    ]
    ends = [make.make_tensor_value_info("x", kind, shape)], [make.make_tensor_value_info("y", 1, None)]
    graph = make.make_graph(nodes, "means", *ends)
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8), path)
    return path


@pytest.fixture
def folder(tmp_path):
    for number in range(12):
        save(tmp_path / "in" / KINDS[number % 2] / f"{number}.png", defect(number, KINDS[number % 2])[0])
    return tmp_path / "in"


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        (
            {"shape": ["n", 3, "h", "w"]},
            (np.array([1, 0, 0.2]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        ),
        ({"shape": [4, 16, 20, 3], "kind": 2, "axes": (1, 2)}, [255, 0, 51]),
        ({"shape": [1, 1, 8, 8]}, [(0.299 * 255 + 0.114 * 51) / 255]),
    ],
)
def test_an_onnx_file_gets_the_input_that_it_declares(tmp_path, form, expected):
    picture = save(tmp_path / "a.png", np.full((9, 7, 3), (255, 0, 51), np.uint8))
    found = describe(picture, encoder=channel_means(tmp_path / "net.onnx", **form))
    np.testing.assert_allclose(found, expected, atol=3e-3)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_a_store_keeps_to_its_encoder(folder, tmp_path):
    network, out = channel_means(tmp_path / "net.onnx", [1, 3, 8, 8]), tmp_path / "out"
    ingest(folder, out, encoder=network)
    new = save(folder / "new.png", noise(0))
    store = ingest(folder, out, append=True)
    assert store.rows == 13 and "--encoder" not in str(store.notes)
    np.testing.assert_array_equal(features(store)[-1], describe(new, encoder=network))
    np.testing.assert_array_equal(
        features(store)[-1, ::-1], describe_as(new, store.layout, store.columns[::-1])
    )
    moved = shutil.copy(network, tmp_path / "moved.onnx")
    channel_means(network, [1, 3, 4, 4])
    with pytest.raises(InputError, match="would give other features"):
        ingest(folder, out, append=True)
    assert ingest(folder, out, append=True, encoder=moved).rows == 13


@pytest.mark.slow
def test_predict_and_search_use_the_encoder_of_the_run(folder, tmp_path):
    network = channel_means(tmp_path / "net.onnx", [1, 3, 8, 8])
    bigclust.run(folder, tmp_path / "run", k=2, encoder=network)
    bigclust.predict(tmp_path / "run", folder, tmp_path / "again")
    clusters = [bigclust.export(tmp_path / name)["cluster"].tolist() for name in ("run", "again")]
    assert clusters[0] == clusters[1] and len(set(clusters[0])) == 2
    copy = shutil.copy(folder / "spot/3.png", tmp_path / "copy.png")
    found = bigclust.search(tmp_path / "run/features.zarr", like=[copy])
    assert (found["results"][0]["id"], found["results"][0]["distance"]) == (
        "spot/3.png",
        pytest.approx(0, abs=1e-3),
    )


def test_without_the_option_nothing_is_loaded_and_it_is_suggested(folder, tmp_path, monkeypatch):
    monkeypatch.delattr("bigclust.images.describer.load_encoder")
    assert "try --encoder resnet18" in ingest(folder, tmp_path / "out").notes[-1]


def test_what_is_no_encoder_is_refused_with_a_remedy(tmp_path, monkeypatch):
    for name in ("a.onnx", "a.pt", "model.safetensors"):
        (tmp_path / name).write_bytes(b"not weights")
    for source, message in [
        ("resnet19", "Give resnet18, dinov2"),
        (tmp_path / "a.onnx", "must be an ONNX graph"),
        (tmp_path / "a.pt", "may hold code"),
        (tmp_path, "does not hold the weights"),
    ]:
        with pytest.raises(InputError, match=message):
            load_encoder(str(source))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: tmp_path / "a.pt")
    with pytest.raises(InputError, match="not the published file"):
        load_encoder("resnet18")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: Path("/absent").read_bytes())
    with pytest.raises(InputError, match=r"download https://.*model\.safetensors, copy it into a folder"):
        load_encoder("dinov2")
    monkeypatch.setattr(networks, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'bigclust\[encoder\]'"):
        load_encoder("resnet18")


@pytest.mark.slow
@pytest.mark.parametrize("network", [ResNet18, DinoV2])
def test_the_real_weights_agree_with_pytorch_and_load_from_a_folder(network, tmp_path):
    """`benchmarks/encoders_peer.py reference` wrote the values, by timm and transformers in float32."""
    with np.load(Path(__file__).with_name("encoder_reference.npz")) as saved:
        pictures, expected = saved["pictures"], saved[network.name].astype(float)
    found = np.array([load_encoder(network.name).encode(picture) for picture in pictures])
    assert np.linalg.norm(found - expected) < 0.2 * np.linalg.norm(expected - expected.mean(axis=0))
    coloured = np.array([load_encoder(network.name).encode(np.dstack([each] * 3)) for each in pictures])
    assert np.linalg.norm(coloured - expected) < 0.2 * np.linalg.norm(expected - expected.mean(axis=0))
    shutil.copy(network.PUBLISHED.fetch(network.name), tmp_path)
    np.testing.assert_array_equal(load_encoder(str(tmp_path)).encode(pictures[0]), found[0])


@pytest.mark.slow
def test_workers_in_other_processes_need_no_weights(folder, tmp_path):
    from distributed import Client

    expected = features(ingest(folder, tmp_path / "threads", encoder="resnet18"))
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", env=offline
    ):
        found = features(ingest(folder, tmp_path / "cluster", encoder="resnet18"))
    np.testing.assert_array_equal(found, expected)
