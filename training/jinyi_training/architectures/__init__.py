"""One module an architecture. Adding one takes that module and a line here."""

from pkgutil import resolve_name

from jinyi.errors import InputError
from jinyi_training.architectures.base import AnyNetwork

_NETWORKS = {
    "knowledge-bert": "knowledge_bert:KnowledgeBert",
    "mgier": "mgier:Mgier",
    "ner": "ner:Ner",
}


def network_class(architecture: str) -> type[AnyNetwork]:
    if architecture not in _NETWORKS:
        raise InputError(f"--arch must be one of {', '.join(_NETWORKS)}, not {architecture!r}")
    kind: type[AnyNetwork] = resolve_name(f"{__name__}.{_NETWORKS[architecture]}")
    return kind
