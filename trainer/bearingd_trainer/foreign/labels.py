"""A model's classes, each with the diagnosis that it means, from its user's words and its file's own."""

import re

from bearingd.core.vocabulary import Diagnosis
from bearingd.errors import InputError
from bearingd.service.tables import as_word


def read_labels(text: str | None, own: list[str]) -> dict[str, Diagnosis]:
    """`text` lists DIAGNOSIS or NAME=DIAGNOSIS. `own` is the file's class names in output order, if any."""
    items = [item.strip() for item in re.split("[,;]", text) if item.strip()] if text else own
    if len(items) < 2:
        raise InputError("give --labels: what each of its outputs means, such as healthy,pitted=outer_race")
    labels: dict[str, Diagnosis] = {}
    for item in items:
        name, _, meaning = (part.strip() for part in item.rpartition("="))
        try:
            diagnosis = Diagnosis(as_word(meaning))
        except ValueError:
            raise InputError(
                f"class {meaning!r} is not one of {', '.join(Diagnosis)}: "
                f"say in --labels what it means, as in {name or meaning}=outer_race"
            ) from None
        if (name or meaning) in labels:
            raise InputError(
                f"--labels has {name or meaning} twice: name each class, as in small={diagnosis}"
            )
        labels[name or meaning] = diagnosis
    if set(labels.values()) <= {Diagnosis.HEALTHY, Diagnosis.UNKNOWN}:
        raise InputError("none of its labels means a fault, so its `healthy` would mean nothing")
    own = own or [str(index) for index in range(len(labels))]
    if set(own) == set(labels):
        return {name: labels[name] for name in own}
    if not all(name.lstrip("-").isdigit() for name in own):
        # scikit-learn sorts its classes, so a user's own order is seldom that of the outputs.
        raise InputError(f"its classes are {', '.join(own)}: give each in --labels, as in {own[0]}=healthy")
    return labels
