"""Results as files: streamed, never half-written, and safe to open in a spreadsheet."""

import gzip
import io
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import polars as pl

from tripfit.errors import DataError, SettingsError

type Frames = pl.DataFrame | Iterable[pl.DataFrame]

#: A spreadsheet may run what begins so, even after spaces.
_FORMULA = r"^\s*[-+=@＝＋－＠]|^[\t\r]"
#: With only these characters, what follows a sign can call nothing and reach nothing.
_HARMLESS = r"^[-+][-+\w.]*$"
_EXCEL_ROWS, _EXCEL_CELL_CHARACTERS = 1_048_575, 32_767


def write_table(frames: Frames, path: str | os.PathLike[str]) -> None:
    """Write frames that share their columns, in the format that the extension names."""
    write = _writer(Path(path))
    with atomic_path(path) as draft, draft.open("wb") as file:
        if Path(path).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
                write(_each(frames), cast(IO[bytes], packed))
        else:
            write(_each(frames), file)


def write_csv_stream(frames: Frames, file: IO[bytes], separator: str = ",") -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    for index, frame in enumerate(_each(frames)):
        flat = _flat(frame)
        safe = flat.with_columns(_defused(column) for column in flat if column.dtype == pl.String)
        safe.columns = _defused(pl.Series(safe.columns, dtype=pl.String)).to_list()
        safe.write_csv(text := io.BytesIO(), include_header=index == 0, separator=separator)
        file.write(text.getbuffer())


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuse, before any long work, a path that ``write_table`` would refuse."""
    _writer(Path(path))


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of ``path`` only if the block succeeds."""
    final = Path(path).resolve()
    if final.exists() and not final.is_file():
        raise SettingsError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    draft = final.with_name(f".{secrets.token_hex(6)}.{final.name[-100:]}")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if final.exists():
            draft.chmod(final.stat().st_mode)
        draft.replace(final)
    except OSError as error:
        raise SettingsError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder and its free space."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


def _writer(path: Path) -> Callable[[Iterable[pl.DataFrame], IO[bytes]], None]:
    text: dict[str, Callable[[Iterable[pl.DataFrame], IO[bytes]], None]] = {
        ".csv": write_csv_stream,
        ".tsv": lambda frames, file: write_csv_stream(frames, file, "\t"),
        ".jsonl": _write_json_lines,
        ".ndjson": _write_json_lines,
    }
    writers = text | {f"{ending}.gz": write for ending, write in text.items()}
    writers |= {".json": _write_json, ".parquet": _write_parquet, ".xlsx": _write_excel}
    for ending, write in writers.items():
        if path.name.lower().endswith(ending):
            return write
    raise SettingsError(
        f"Cannot tell what format to give {path}. End its name in .csv, .tsv, .jsonl (each may "
        "add .gz), .json, .parquet or .xlsx."
    )


def _each(frames: Frames) -> Iterable[pl.DataFrame]:
    return [frames] if isinstance(frames, pl.DataFrame) else frames


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        pl.selectors.list().cast(pl.List(pl.String)).list.join("|"),
        (pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String),
    )


def _defused(text: pl.Series) -> pl.Series:
    risky = text.str.contains(_FORMULA)
    if not risky.any():
        return text
    return ("'" + text).zip_with(risky & ~text.str.contains(_HARMLESS), text).alias(text.name)


def _write_json_lines(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for frame in frames:
        file.write(frame.write_ndjson().encode())


def _write_json(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    file.write(b"[")
    for index, frame in enumerate(frame for frame in frames if frame.height):
        file.write((b"," if index else b"") + frame.write_json()[1:-1].encode())
    file.write(b"]\n")


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Polars cannot append to Parquet, so the frames wait on disk and are streamed into one."""
    with tempfile.TemporaryDirectory(prefix=".", dir=Path(file.name).parent) as folder:
        pieces: list[Path] = []
        for frame in frames:
            pieces.append(Path(folder, f"{len(pieces)}.arrow"))
            frame.write_ipc(pieces[-1], compression="lz4")
        (pl.scan_ipc(pieces, glob=False) if pieces else pl.LazyFrame()).sink_parquet(file)


def _write_excel(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with Workbook(file, options | {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet, written = book.add_worksheet(), 0
        sheet.freeze_panes(1, 0)
        # Left to itself, the library makes formulas and links of some text.
        sheet.add_write_handler(str, lambda page, *cell: page.write_string(*cell))
        for frame in map(_flat, frames):
            _require_room_in_excel(frame, written)
            if not written:
                sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
            for row in frame.iter_rows():
                written += 1
                sheet.write_row(written, 0, row)


def _require_room_in_excel(frame: pl.DataFrame, written: int) -> None:
    texts = frame.select(pl.col(pl.String))
    if written + frame.height > _EXCEL_ROWS or any(
        (text.str.len_chars() > _EXCEL_CELL_CHARACTERS).any() for text in texts
    ):
        raise DataError(
            f"Excel holds {_EXCEL_ROWS:,} rows, and {_EXCEL_CELL_CHARACTERS:,} characters in a "
            "cell. This result has more: write it as .csv or .parquet."
        )
