"""Reading the files of `--cluster`."""

import os
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, get_origin

import yaml

from bigclust.deploy.launchers import Launcher, Local, Slurm, Ssh
from bigclust.errors import InputError

FORMAT_VERSION = 1
_KINDS: dict[str, type[Local | Ssh | Slurm]] = {"local": Local, "ssh": Ssh, "slurm": Slurm}
_EXPECTED = [
    (1, "a whole number, 1 or more"),
    ("", "text in quotes"),
    ([], "a list"),
    ({}, "names with values"),
]


def read_cluster_file(path: str | os.PathLike[str]) -> Launcher:
    try:
        settings = yaml.safe_load(Path(path).expanduser().read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the cluster file {path}: {error}") from None
    kind = str(settings.pop("kind", None)).lower() if isinstance(settings, dict) else None
    if kind == "daskjob":
        raise InputError(f"{path} is a job for the Dask operator. Submit it with: kubectl apply -f {path}")
    if kind not in _KINDS:
        raise InputError(f"{path} must give `kind:` as one of {', '.join(_KINDS)}. See cluster_configs/.")
    if (version := settings.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version} and this bigclust reads {FORMAT_VERSION}.")
    known = {field.name: field for field in fields(_KINDS[kind])}
    for name, value in settings.items():
        if name not in known:
            raise InputError(f"{path} has the setting {name!r}. For {kind}, choose from {', '.join(known)}.")
        wanted: Any = known[name].type
        wanted = get_origin(wanted) if get_origin(wanted) in (list, dict) else wanted
        if isinstance(value, bool) or not isinstance(value, wanted) or (isinstance(value, int) and value < 1):
            remedy = next(text for example, text in _EXPECTED if isinstance(example, wanted))
            raise InputError(f"{path} has {name}: {value!r}. It must be {remedy}.")
    for name, field in known.items():
        if not settings.get(name) and field.default is MISSING and field.default_factory is MISSING:
            raise InputError(f"{path} lacks the setting {name!r}. See cluster_configs/{kind}.yaml.")
    return _KINDS[kind](**settings)
