"""The same networks on PyTorch. It needs torch, timm and transformers, and not bigclust.

python benchmarks/encoders_peer.py speed resnet18 IMAGES OUT.npz THREADS CLOCK    called by encoders.py
python benchmarks/encoders_peer.py reference tests/images/encoder_reference.npz
"""

import copy
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import load_file

MEAN, DEVIATION = (
    255 * torch.tensor(v).view(3, 1, 1) for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
)
SIDE = 224  # that of the published weights' usual settings


def network(name):
    """Returns the model, and the function from its output to features."""
    if name == "resnet18":
        model = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(2, 3))
        return model.eval(), roots
    from huggingface_hub import hf_hub_download

    model = timm.create_model("vit_small_patch14_dinov2", num_classes=0, img_size=SIDE)
    weights = in_timm_names(load_file(hf_hub_download("facebook/dinov2-small", "model.safetensors")))
    model.load_state_dict(timm.models.vision_transformer.checkpoint_filter_fn(weights, model))
    return model.eval(), lambda output: output.float()


def in_timm_names(weights):
    names = {
        "embeddings.position_embeddings": "pos_embed",
        "embeddings.patch_embeddings.projection": "patch_embed.proj",
        "embeddings.": "",
        "encoder.layer": "blocks",
        "attention.output.dense": "attn.proj",
        "layer_scale": "ls",
        "lambda1": "gamma",
        "layernorm": "norm",
    }
    renamed = {}
    for key, value in weights.items():
        if ".query." in key:
            value = torch.cat([weights[key.replace("query", part)] for part in ("query", "key", "value")])
        if ".key." not in key and ".value." not in key and "mask_token" not in key:
            for old, new in {**names, "attention.attention.query": "attn.qkv"}.items():
                key = key.replace(old, new)
            renamed[key] = value
    return renamed


def roots(stages):
    second, third = (maps.mean((2, 3), dtype=torch.float32).sqrt() for maps in stages)
    return torch.cat([1.5 * second, third], 1)


def normalised(pictures):
    return (torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) - MEAN) / DEVIATION


def speed(name, folder, out, threads, clock):
    """Tries each setting on some of the files, and times the fastest on all, from files to an array."""
    files, (model, pool) = sorted(Path(folder).rglob("*.jpg")), network(name)
    torch.set_num_threads(1)  # A batch for each thread is faster than all threads on each batch.

    def describe(model, dtype, batch, files):
        def one_batch(first):
            pictures = [
                Image.open(file).resize((SIDE, SIDE)).convert("RGB") for file in files[first : first + batch]
            ]
            with torch.inference_mode():
                return pool(model(normalised(pictures).to(dtype))).numpy()

        start = clock()
        with ThreadPoolExecutor(threads) as workers:
            features = np.vstack(list(workers.map(one_batch, range(0, len(files), batch))))
        return len(files) / (clock() - start), features

    trials = []
    for dtype in (torch.float32, torch.bfloat16):
        eager = copy.deepcopy(model).to(dtype, memory_format=torch.channels_last)
        for batch in (4, 12):
            for way, run in (
                ("eager", eager),
                ("compiled", torch.compile(eager, options={"freezing": True}, dynamic=False)),
            ):
                describe(run, dtype, batch, files[:batch])
                trials.append((describe(run, dtype, batch, files[:48])[0], way, dtype, batch, run))
                print(f"  {way}, {dtype}, batches of {batch}: {trials[-1][0]:.0f} images/s", file=sys.stderr)
    _, way, dtype, batch, run = max(trials, key=lambda trial: trial[0])
    rate, features = describe(run, dtype, batch, files[: len(files) // batch * batch])
    np.savez(out, features=features, classes=[file.parent.name for file in files[: len(features)]])
    print(json.dumps({"rate": rate, "setting": f"{way}, {dtype}, batches of {batch}"}))


def reference(out):
    """What docs/images.md defines, in float32, for pictures of several textures."""
    from transformers import AutoModel

    random, (down, across) = np.random.default_rng(0), np.indices((48, 48))
    patterns = [
        0 * down,
        abs(down - 20) < 2,
        np.hypot(down - 20, across - 30) < 8,
        np.sin(across / 2),
        (down // 6 + across // 6) % 2,
        down / 48,
    ]
    pictures = np.array(
        [150 - 70 * pattern + random.normal(0, 6, down.shape) for pattern in patterns], np.uint8
    )
    resnet, dinov2 = network("resnet18")[0], AutoModel.from_pretrained("facebook/dinov2-small").eval()
    ways = {
        "resnet18": (144, lambda x: roots(resnet(x))),
        "dinov2": (126, lambda x: dinov2(x).last_hidden_state[:, 1:].mean(1)),
    }
    even = [
        np.rint((p - p.mean()) * 40 / (p.std() + 1) + 114).clip(0, 255).astype(np.uint8) for p in pictures
    ]
    found = {}
    for name, (side, run) in ways.items():
        x = normalised([Image.fromarray(picture).resize((side, side)).convert("RGB") for picture in even])
        with torch.inference_mode():
            found[name] = ((run(x) + run(x.rot90(1, (2, 3)))) / 2).numpy().astype(np.float16)
    np.savez_compressed(out, pictures=pictures, **found)


if __name__ == "__main__":
    if sys.argv[1] == "reference":
        reference(sys.argv[2])
    else:
        speed(*sys.argv[2:5], int(sys.argv[5]), getattr(time, sys.argv[6]))
