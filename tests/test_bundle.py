import json
import shutil

import pytest

from jinyi import BundleError, Matcher, lexicon
from jinyi.bundle import MANIFEST, MODEL_CARD, Bundle, staged


@pytest.fixture
def copy(matcher, tmp_path):
    return shutil.copytree(matcher.model.bundle.path, tmp_path / "mine")


def edit_manifest(folder, change):
    manifest = json.loads((folder / MANIFEST).read_bytes())
    change(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest))


def test_the_default_model_is_at_most_35_mb(matcher):
    files = [path for path in matcher.model.bundle.path.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 35_000_000


def test_a_bundle_is_named_by_its_folder_and_its_card_is_free_to_edit(matcher, copy, monkeypatch):
    (copy / MODEL_CARD).write_text("ours")
    monkeypatch.chdir(copy)
    assert Bundle.open(".").id == f"mine@{matcher.model.bundle.hash}"


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (MANIFEST, None, "is not a bundle: manifest.json: No such file"),
        (MANIFEST, lambda data: data[:50], "damaged: manifest.json: Invalid JSON"),
        ("pair.cpu.onnx", None, "pair.cpu.onnx: No such file"),
        ("weights.safetensors", lambda data: data[:9], "weights.safetensors has 9 bytes"),
        ("tokenizer.json", lambda data: data[::-1], "tokenizer.json does not match its checksum"),
        ("lexicon/index.npy", lambda data: data[::-1], "index.npy does not match its checksum"),
    ],
)
def test_damage_is_named(copy, name, damage, cause):
    if damage:
        (copy / name).write_bytes(damage((copy / name).read_bytes()))
    else:
        (copy / name).unlink()
    with pytest.raises(BundleError, match=cause):
        Matcher.load(copy)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.update(format_version=2, graphs=None), "format 2.*upgrade jinyi"),
        (lambda m: m["graphs"].update(cpu="../x.onnx"), "graphs.cpu.*inside the bundle"),
        (lambda m: m["text"].update(encoder="os:system"), "needs the text encoder"),
        (lambda m: m["checks"][0].update(cpu=[0.01]), "fails its start-up check on cpu"),
        (lambda m: m["text"].update(window=512), "cannot read its window of 512"),
        (lambda m: m["checks"][0].update(texts=[]), "checks.0.texts"),
    ],
)
def test_a_manifest_that_cannot_be_honoured_is_refused(copy, change, cause):
    edit_manifest(copy, change)
    with pytest.raises(BundleError, match=cause):
        Matcher.load(copy, device="cpu")


def test_a_failed_write_leaves_the_old_bundle_and_nothing_else(copy):
    def write():
        with staged(copy) as folder:
            (folder / "half").touch()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert Bundle.open(copy).name == "mine"
    assert list(copy.parent.iterdir()) == [copy]


def test_a_users_own_files_are_never_replaced(copy):
    (copy / "labels.csv").touch()
    with pytest.raises(BundleError, match=r"would delete labels\.csv"), staged(copy):
        pass
    with pytest.raises(BundleError, match="would delete"), staged(copy / "..", lexicon.FILES):
        pass
    with pytest.raises(BundleError, match="inside the bundle"), staged(copy / "calibrated"):
        pass
    with pytest.raises(BundleError, match="choose a new or empty folder"), staged(copy.parent):
        pass
