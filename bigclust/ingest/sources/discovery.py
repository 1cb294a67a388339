"""The single sources that paths, globs, folders and URLs stand for."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bigclust.data import files
from bigclust.data.database import Database
from bigclust.data.locations import is_remote, is_web, public_name, reaching
from bigclust.data.source import is_path
from bigclust.errors import InputError
from bigclust.ingest.sources.files import PARQUET_SUFFIXES, Address, File, is_delta, is_zarr, path_of

Source = Any  # a path, a URL, a DataFrame, an Arrow stream or an array


def expand(sources: Source | list[Source]) -> list[Source]:
    """One entry for each file, database or object. A file on a disk is a Path, and a URL is a str."""
    found: list[Source] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        is_single = not is_path(source) or (Database.at(source) and "://" in str(source))
        found += [source] if is_single else _matches(source)
    if not found:
        raise InputError("There is nothing to ingest. Give at least one source.")
    named = Counter(each.resolve() if isinstance(each, Path) else each for each in filter(is_path, found))
    if twice := [address for address, count in named.items() if count > 1]:
        raise InputError(f"{name_of(twice[0])} is among the sources twice. Name it once.")
    return found


def name_of(source: Source) -> str:
    """What messages and notes call a source. It holds no password."""
    if not is_path(source):
        return f"the {type(source).__name__}"
    database = "://" in str(source) and Database.at(source)
    return database.name if database else public_name(os.fspath(source))


def _matches(name: str | os.PathLike[str]) -> list[Address]:
    """The files, Zarr stores and Delta tables at a path, URL or glob: part-2 comes before part-10."""
    name = os.fspath(name)
    if is_web(name):
        return [name]
    with reaching(name):
        matches = _remote_matches(name) if is_remote(name) else _local_matches(name.removeprefix("file://"))
        if not matches:
            raise InputError(f"There is no file {public_name(name)}. Check the path.")
        found: list[Address] = []
        for address, is_folder in sorted(matches.items(), key=lambda match: _natural(match[0])):
            is_of_parts = is_folder and not is_zarr(address) and not is_delta(address)
            found += _parquet_files(address) if is_of_parts else [address]
        if len(found) > 1 or found[0] not in matches:
            _refuse_parts_of_tables(found)
        return found


def _local_matches(name: str) -> dict[Address, bool]:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises for an unknown user)
    paths = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return {each: each.is_dir() for each in paths}


def _remote_matches(url: str) -> dict[Address, bool]:
    filesystem, path = files.at(url)
    if filesystem.exists(path):
        return {url: filesystem.isdir(path)}
    found = filesystem.glob(path, detail=True) if glob.has_magic(path) else {}
    return {_beside(url, path, name): entry["type"] == "directory" for name, entry in found.items()}


def _beside(url: str, path: str, other: str) -> str:
    """The URL of another path, with the host and the login of `url`, whose own path is `path`."""
    shared = len(os.path.commonprefix([path, other]))  # noqa: RUF071 (a glob may begin inside a name)
    return url.rstrip("/").removesuffix(path[shared:]) + other[shared:]


def _parquet_files(folder: Address) -> list[Address]:
    def is_parquet(address: Address) -> bool:
        file = File(address)
        return file.path.suffix.lower() in PARQUET_SUFFIXES or file.start.startswith(b"PAR1")

    def is_part(address: Address) -> bool:
        """Arrow, Spark and Hive pass over names that begin with . or _, except for partitions."""
        below = path_of(address).parts[len(path_of(folder).parts) :]
        if ".hoodie" in below or below[-1].endswith(".metadata.json"):
            raise InputError(
                f"{public_name(str(folder))} holds a Hudi or Iceberg table, whose files include old rows. "
                "Export its current rows to Parquet."
            )
        return not any(name[0] == "." or (name[0] == "_" and "=" not in name) for name in below)

    # Hive's parts have no suffix, and one that is damaged must not be passed over.
    parts = [address for address in _files_under(folder) if is_part(address)]
    if any(map(is_parquet, parts)):
        numbered = re.compile(r"(part-)?\d[\w-]*|.*\.parquet\.(gz|gzip|snappy|zstd?)")
        wanted = (part for part in parts if numbered.fullmatch(path_of(part).name) or is_parquet(part))
        return sorted(wanted, key=_natural)
    name = public_name(str(folder)).rstrip("/")
    raise InputError(f"{name} holds no Parquet files. For other files give a glob, like '{name}/*.csv'.")


def _files_under(folder: Address) -> Iterator[Address]:
    if isinstance(folder, str):
        filesystem, path = files.at(folder)
        yield from (_beside(folder, path, name) for name in filesystem.find(path) if not name.endswith("/"))
        return
    for file in (folder / name for name in files.walk(folder, skips=lambda _: False)):
        if not file.exists() and file.name[0] not in "._":
            raise InputError(f"{file} is a link to something that is gone. Restore it or delete the link.")
        yield file


def _refuse_parts_of_tables(addresses: list[Address]) -> None:
    """Only its log knows which files of a Delta table are current."""
    folders: set[Address] = set()
    for address in {each.parent if isinstance(each, Path) else each for each in addresses}:
        if isinstance(address, Path):
            folders.update([address.absolute(), *address.absolute().parents])
        else:
            depth = len(path_of(address).parts)
            folders.update(address.rstrip("/").rsplit("/", up)[0] for up in range(1, depth))

    def is_known_as_delta(folder: Address) -> bool:
        try:
            return is_delta(folder)
        except InputError:  # A login may be good for one prefix alone.
            return False

    if table := next(filter(is_known_as_delta, folders), None):
        raise InputError(
            f"{public_name(str(table))} is a Delta table, whose files include deleted rows. Name that folder."
        )


def _natural(address: Address) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(address)))]
