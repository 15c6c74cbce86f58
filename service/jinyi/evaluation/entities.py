"""Entity-level figures, as in CoNLL: an entity counts only with its exact type, start and end."""

from collections.abc import Sequence

from jinyi.text.bio import Entity

ByText = Sequence[Sequence[Entity]]


def measure_entities(found: ByText, expected: ByText, kind: str | None = None) -> dict[str, float]:
    """Figures over all entities, or those of one type. An undefined figure is NaN."""
    ours, theirs = (
        {(n, e) for n, entities in enumerate(side) for e in entities if kind in (None, e.type)}
        for side in (found, expected)
    )
    wholes = {"precision": len(ours), "recall": len(theirs), "f1": (len(ours) + len(theirs)) / 2}
    right = len(ours & theirs)
    figures = {name: right / whole if whole else float("nan") for name, whole in wholes.items()}
    return {"entities": len(theirs)} | figures


def measure_by_type(found: ByText, expected: ByText) -> dict[str, dict[str, float]]:
    kinds = sorted({entity.type for entities in (*found, *expected) for entity in entities})
    return {kind: measure_entities(found, expected, kind) for kind in kinds}
