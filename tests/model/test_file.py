"""The model file: it reopens to the same answers, or is refused with the remedy."""

import io
import subprocess
import sys

import msgspec
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from safetensors import safe_open
from safetensors.numpy import save_file

import tripfit
from tripfit.model import file

MODELS = ["auto", "popular", "svd", "pmf", "cpmf", "gcpmf"]


def contents(path):
    with safe_open(path, framework="numpy") as opened:
        return {name: opened.get_tensor(name) for name in opened.offset_keys()}, opened.metadata()


def test_every_model_gives_the_same_lists_in_a_new_process(agency, tmp_path):
    expected = []
    for name in MODELS:
        model = tripfit.train(agency.bookings, agency.catalog, model=name, epochs=3)
        model.save(tmp_path / name)
        expected.append(model.recommend(k=3))
    program = (
        "import sys, polars, tripfit\n"
        "lists = polars.concat(tripfit.load(path).recommend(k=3) for path in sys.argv[1:])\n"
        "sys.stdout.buffer.write(lists.write_ipc(None).getvalue())"
    )
    answer = subprocess.check_output([sys.executable, "-c", program, *MODELS], cwd=tmp_path)
    assert_frame_equal(pl.read_ipc(io.BytesIO(answer)), pl.concat(expected), check_exact=True)


def test_the_ranker_and_the_settings_survive(agency):
    loaded = tripfit.load(agency.model_file)
    assert (loaded.settings, loaded.reading) == (agency.model.settings, agency.model.reading)
    assert_frame_equal(
        loaded.rank_searches(agency.searches),
        agency.model.rank_searches(agency.searches),
        check_exact=True,
    )


@pytest.mark.parametrize("kept", [0, 0.0001, 0.5, 0.9999])
def test_a_truncated_file_is_refused(agency, tmp_path, kept):
    whole = agency.model_file.read_bytes()
    (tmp_path / "cut").write_bytes(whole[: int(len(whole) * kept)])
    with pytest.raises(tripfit.ModelFileError, match=r"cut short.*tripfit train"):
        tripfit.load(tmp_path / "cut")


def test_a_flipped_bit_is_refused(agency, tmp_path):
    whole = agency.model_file.read_bytes()
    for place in np.linspace(0, len(whole) - 1, 40).astype(int):
        altered = bytearray(whole)
        altered[place] ^= 4
        (tmp_path / "altered").write_bytes(altered)
        with pytest.raises(tripfit.ModelFileError):
            tripfit.load(tmp_path / "altered")


def test_a_newer_format_asks_for_an_upgrade(agency, tmp_path):
    tensors, header = contents(agency.model_file)
    save_file(tensors, tmp_path / "newer", header | {"tripfit_format": "999"})
    with pytest.raises(tripfit.ModelFileError, match=r"format 999.*Upgrade"):
        tripfit.load(tmp_path / "newer")


def test_other_files_are_refused(agency, tmp_path):
    save_file({"weights": np.zeros(3)}, tmp_path / "foreign")
    for path in (tmp_path / "foreign", tmp_path / "absent", tmp_path, agency.bookings):
        with pytest.raises(tripfit.ModelFileError, match="tripfit train"):
            tripfit.load(path)


def test_a_shortened_array_is_refused_even_with_a_right_checksum(agency, tmp_path):
    tensors, header = contents(agency.model_file)
    arrays = [name for name, tensor in tensors.items() if name != file.TREE and len(tensor) > 1]
    accepted = []
    for name in arrays:
        altered = tensors | {name: tensors[name][:0]}
        save_file(altered, tmp_path / "model", header | {"checksum": file._checksum(altered)})
        try:
            tripfit.load(tmp_path / "model")
            accepted.append(path_to(name, msgspec.msgpack.decode(tensors[file.TREE].tobytes())))
        except tripfit.ModelFileError:
            pass
    assert arrays
    assert not accepted, accepted


def path_to(name, tree):
    """Where a tensor stands in the model, for a readable failure."""
    if isinstance(tree, dict | list):
        branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
        found = [f".{key}{rest}" for key, twig in branches if (rest := path_to(name, twig))]
        return "".join(found)
    return " " if tree == name else ""


def test_an_interrupted_save_leaves_the_old_model(agency, tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    (tmp_path / "model").write_bytes(b"the old model")
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        agency.model.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"the old model"]
