"""The model file: one safetensors file, with no pickle.

Arrays are tensors. Tables and vocabularies are Parquet, as tensors of bytes. One more tensor holds
the tree of parts that names them all. The header has the format version and a checksum.
"""

import io
import os
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from xxhash import xxh3_128

from tripfit.data.arrays import Stored
from tripfit.data.vocabulary import Vocabulary
from tripfit.data.writers import atomic_path
from tripfit.errors import ModelFileError, SettingsError

FORMAT_VERSION = 1
TREE = "tree"
REMEDY = "Copy the file again, or run `tripfit train` to make a new one."
_DATA_SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".xlsx", ".json", ".jsonl", ".toml")

type Tensors = dict[str, NDArray[Any]]


def write_model(model: Stored, path: str | os.PathLike[str]) -> None:
    """Write under a temporary name, then rename, so that ``path`` is always a whole model."""
    tensors: Tensors = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(tensors))
        tensors[name] = _to_tensor(value)
        return name

    # MessagePack, not JSON, which has no NaN or infinity.
    tensors[TREE] = np.frombuffer(msgspec.msgpack.encode(model, enc_hook=set_aside), np.uint8)
    header = {"tripfit_format": str(FORMAT_VERSION), "checksum": _checksum(tensors)}
    with atomic_path(Path(path)) as temporary:
        temporary.write_bytes(save(tensors, metadata=header))


def check_destination(path: Path) -> None:
    """Refuse, before any long work, to put a model in place of a folder or of the user's data."""
    if path.is_dir() or path.suffix.lower() in _DATA_SUFFIXES:
        raise SettingsError(f"{path} cannot be a model. Give --out a name such as agency.tripfit.")


def read_model[Part: Stored](path: str | os.PathLike[str], kind: type[Part]) -> Part:
    """Read a model, or refuse it. Each part checks its own shapes and indices as it is built."""
    tensors = _read_tensors(Path(path))
    try:
        return msgspec.msgpack.decode(
            tensors[TREE].tobytes(),
            type=kind,
            dec_hook=lambda annotation, name: _from_tensor(annotation, tensors[name]),
        )
    except (msgspec.DecodeError, LookupError, ValueError, pl.exceptions.PolarsError) as error:
        raise ModelFileError(f"{path} is not a consistent model: {error}. {REMEDY}") from None


def _read_tensors(path: Path) -> Tensors:
    if not path.is_file():
        raise ModelFileError(f"There is no model file {path}. `tripfit train --out` makes one.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            _check_version(path, header.get("tripfit_format", ""))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError) as error:
        raise ModelFileError(
            f"{path} is cut short or is not a tripfit model ({error}). {REMEDY}"
        ) from None
    if header.get("checksum") != _checksum(tensors):
        raise ModelFileError(f"{path} was altered or damaged: its checksum is wrong. {REMEDY}")
    return tensors


def _check_version(path: Path, version: str) -> None:
    if not version.isdecimal() or int(version) < 1:
        raise ModelFileError(f"{path} is not a tripfit model. {REMEDY}")
    if int(version) > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format {version}, from a newer tripfit; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade tripfit, or train the model again with this version."
        )


def _checksum(tensors: Tensors) -> str:
    digest = xxh3_128()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {tensor.shape}".encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _to_tensor(value: object) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return np.ascontiguousarray(value)
    if isinstance(value, Vocabulary):
        value = value.ids.to_frame()
    if isinstance(value, pl.DataFrame):
        buffer = io.BytesIO()
        value.rechunk().write_parquet(buffer)
        return np.frombuffer(buffer.getvalue(), np.uint8)
    raise TypeError(f"A model file cannot hold a {type(value).__name__}.")


def _from_tensor(annotation: Any, tensor: NDArray[Any]) -> object:
    if get_origin(annotation) is np.ndarray:
        (dtype,) = get_args(get_args(annotation)[1])
        if tensor.dtype != dtype:
            raise ValueError(f"expected {np.dtype(dtype)}, not {tensor.dtype}")
        return tensor
    table = pl.read_parquet(tensor.tobytes()).rechunk()
    return Vocabulary(table.to_series()) if annotation is Vocabulary else table
