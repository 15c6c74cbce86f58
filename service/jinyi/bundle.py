"""A bundle: the folder that passes from training to serving. Nothing in it is pickled."""

import hashlib
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from jinyi.errors import BundleError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
MODEL_CARD = "README.md"
TOKENIZER = "tokenizer.json"
USER_DICT = "user-dict.txt"
LEXICON = "lexicon"

# Hashing a lexicon of millions of words would cost seconds at every start.
_LARGEST_HASHED_LEXICON_FILE = 16 * 2**20


def _inside_bundle(name: str) -> str:
    if name.startswith("/") or ".." in PurePosixPath(name).parts or {"\\", ":"} & set(name):
        raise ValueError("must be a path inside the bundle")
    return name


FileName = Annotated[str, AfterValidator(_inside_bundle)]


class StoredFile(BaseModel):
    size: int
    sha256: str | None


class Graphs(BaseModel):
    """The ONNX file to run on each kind of device."""

    cpu: FileName
    cuda: FileName


class TextSettings(BaseModel):
    encoder: str = Field(description="Which encoder of `jinyi.text` feeds the graphs")
    window: int = Field(gt=0, description="The tokens that the model reads of each text")


class Calibration(BaseModel):
    """score = sigmoid(logit / temperature + bias)"""

    temperature: float = Field(1.0, gt=0, allow_inf_nan=False)
    bias: float = Field(0.0, allow_inf_nan=False)


class Check(BaseModel):
    """An input, and the values in 0..1 that each graph gave for it at export, uncalibrated."""

    texts: list[str] = Field(min_length=1)
    cpu: list[float]
    cuda: list[float]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    architecture: str
    task: Literal["similarity", "entities"] = "similarity"
    text: TextSettings
    graphs: Graphs
    embedding_graphs: Graphs | None = None
    labels: list[str] = []
    calibration: Calibration = Calibration()
    threshold: float = Field(0.5, ge=0, le=1)
    checks: list[Check] = []
    files: dict[FileName, StoredFile] = {}


class _Versioned(BaseModel):
    format_version: int


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    name: str
    hash: str

    @property
    def id(self) -> str:
        return f"{self.name}@{self.hash}"

    @classmethod
    def open(cls, path: str | Path | None = None) -> Self:
        """Read and verify a bundle. None, or the string "default", is the one that ships."""
        folder = _default_path() if path is None or path == "default" else Path(path)
        try:
            raw = (folder / MANIFEST).read_bytes()
            version = _Versioned.model_validate_json(raw).format_version
            if version > FORMAT_VERSION:
                raise BundleError(
                    f"{folder} has bundle format {version}, and this jinyi reads up to "
                    f"{FORMAT_VERSION}: upgrade jinyi"
                )
            manifest = Manifest.model_validate_json(raw)
        except OSError as error:
            raise BundleError(f"{folder} is not a bundle: {MANIFEST}: {error.strerror}") from error
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, (MANIFEST, *first["loc"])))
            raise BundleError(f"{folder} is damaged: {where}: {first['msg']}") from error
        for name, stored in manifest.files.items():
            _verify(folder, name, stored)
        digest = hashlib.sha256(raw).hexdigest()[:12]
        # A link such as `current -> v2` keeps its own name.
        return cls(folder.resolve(), manifest, folder.absolute().name, digest)

    @classmethod
    def seal(cls, folder: Path, manifest: Manifest) -> Self:
        """Write the manifest with a record of each file. The model card stays free to edit."""
        names = sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
        files = {
            name: _record(folder, name) for name in names if name not in (MANIFEST, MODEL_CARD)
        }
        text = manifest.model_copy(update={"files": files}).model_dump_json(indent=1)
        (folder / MANIFEST).write_bytes(f"{text}\n".encode())
        return cls.open(folder.absolute())


def _bundle_files(folder: Path) -> Collection[str]:
    try:
        return {
            *Manifest.model_validate_json((folder / MANIFEST).read_bytes()).files,
            MANIFEST,
            MODEL_CARD,
        }
    except (OSError, ValidationError):
        return ()


def check_replaceable(target: Path, own: Collection[str] | None = None) -> None:
    """Refuse a target that holds anything but an earlier output: a bundle, or the files `own`."""
    target = target.resolve()
    if target.is_file() or target == Path.cwd():
        raise BundleError(f"{target} cannot be replaced: choose a new or empty folder")
    if outer := [parent for parent in target.parents if _bundle_files(parent)]:
        raise BundleError(f"{target} is inside the bundle {outer[0]}: choose another folder")
    own = _bundle_files(target) if own is None else own
    for path in target.rglob("*"):
        if path.is_file() and (name := path.relative_to(target).as_posix()) not in own:
            raise BundleError(
                f"replacing {target} would delete {name}: move it, or choose a new or empty folder"
            )


@contextmanager
def staged(target: Path, own: Collection[str] | None = None) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `target` only if the block succeeds."""
    target = target.resolve()
    check_replaceable(target, own)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    new, old = scratch / target.name, scratch / f"{target.name}.old"
    new.mkdir()
    try:
        yield new
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(scratch)


def _default_path() -> Path:
    package = Path(__file__).parent
    installed = package / "bundles" / "default"
    return installed if installed.is_dir() else package.parents[1] / "models" / "default"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _record(folder: Path, name: str) -> StoredFile:
    size = (folder / name).stat().st_size
    large = name.startswith(f"{LEXICON}/") and size > _LARGEST_HASHED_LEXICON_FILE
    return StoredFile(size=size, sha256=None if large else _sha256(folder / name))


def _verify(folder: Path, name: str, stored: StoredFile) -> None:
    try:
        size = (folder / name).stat().st_size
        if size != stored.size:
            raise BundleError(f"{folder} is damaged: {name} has {size} bytes, not {stored.size}")
        if stored.sha256 and _sha256(folder / name) != stored.sha256:
            raise BundleError(f"{folder} is damaged: {name} does not match its checksum")
    except OSError as error:
        raise BundleError(f"{folder} is damaged: {name}: {error.strerror}") from error
