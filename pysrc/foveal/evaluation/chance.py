"""Noticing that a model has learnt next to nothing."""

import math
from collections.abc import Mapping
from typing import Any

ADVICE = "Check the samples and their labels with foveal inspect, or train for longer."
FEW_FOUND = 0.1  # of a seeker's objects


def near_chance(scores: Mapping[str, Any]) -> str | None:
    """What to tell the user, if a tally's summary is little better than guessing.

    Classes count equally, so that always naming a very common one does not pass for skill.
    """
    if scores.get("found") is not None and scores["found"] < FEW_FOUND:
        return f"The model is near chance: it finds {scores['found']:.0%} of the objects. {ADVICE}"
    recalls = [row["recall"] for row in scores.get("per_class", {}).values() if row["count"]]
    if len(recalls) < 2:
        return None
    recall, chance = sum(recalls) / len(recalls), 1 / len(scores["per_class"])
    luck = 2 * math.sqrt(chance * (1 - chance) / scores["count"])
    margin = max(min(chance, (1 - chance) / 10), min(luck, (1 - chance) / 3))
    if recall > chance + margin:
        return None
    figures = f"it gets {recall:.1%} of the average class right, and guessing would get {chance:.1%}"
    return f"The model is near chance: {figures}. {ADVICE}"
