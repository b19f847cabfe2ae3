"""Which properties an ingest keeps, from the items of --properties."""

import re
from collections.abc import Iterable

from galpipe.catalog.properties import KNOWN, PROPERTIES, Property, known_property
from galpipe.errors import GalpipeError

PAPER = "paper"  # stands for the paper's 14
SCALES = {"": None, "log": True, "linear": False}
RESERVED = ("simulation", "subhalo", PAPER)

_FIELD = re.compile(r"((?P<name>[A-Za-z]\w*) *= *)?(?P<field>(Subhalo|Group)\w+)(\[(?P<column>\d{1,2})\])?", re.ASCII)
_MASS_FIELD = re.compile(r"Mass|_M_")


def split_scale(item: str) -> tuple[str, bool | None]:
    """An item without its ending, and whether that says "logarithmic".

    >>> split_scale("colour:linear"), split_scale("ratio")
    (('colour', False), ('ratio', None))
    """
    name, _, scale = (part.strip() for part in item.partition(":"))
    if scale not in SCALES:
        raise GalpipeError(f"--properties {item}: the ending is :log or :linear, or none.")
    known = known_property(name)
    if known and SCALES[scale] not in (None, known.logarithmic):
        raise GalpipeError(f"--properties {item}: {known.name} has a fixed scale. Drop the :{scale}.")
    return name, SCALES[scale]


def in_stored_order(properties: Iterable[Property]) -> dict[str, Property]:
    """The known ones as they are listed, then the others by name, so that the order asked for changes nothing."""
    by_name = {definition.name: definition for definition in properties}
    known = [name for name in KNOWN if name in by_name]
    return {name: by_name[name] for name in known + sorted(by_name.keys() - KNOWN)}


def catalog_properties(items: Iterable[str]) -> dict[str, Property]:
    """Known properties and SUBFIND fields, each written as [NAME=]FIELD[[COLUMN]][:linear]. Mstar is always kept.

    >>> chosen = catalog_properties(["central", "Mdm=SubhaloMassType[1]"])
    >>> list(chosen), chosen["Mdm"].unit
    (['Mstar', 'central', 'Mdm'], 'Msun/h')
    """
    chosen = {"mstar": KNOWN["Mstar"]}
    for item in items:
        for definition in _definitions(item):
            if chosen.setdefault(definition.name.lower(), definition) != definition:
                raise GalpipeError(f"--properties gives the name {definition.name} to two fields. Rename one.")
    return in_stored_order(chosen.values())


def _definitions(item: str) -> list[Property]:
    text, logarithmic = split_scale(item)
    if text == PAPER:
        return list(PROPERTIES.values())
    if known := known_property(text):
        return [known]
    if not (match := _FIELD.fullmatch(text)):
        raise GalpipeError(
            f"--properties {item}: there is no such property. Choose from {PAPER} (the first 14), {', '.join(KNOWN)}; "
            "or name a SUBFIND field, like SubhaloWindMass or Mdm=SubhaloMassType[1]."
        )
    field, column = match["field"], None if match["column"] is None else int(match["column"])
    name = match["name"] or (field if column is None else f"{field}_{column}")
    if known_property(name) or name.lower() in RESERVED:
        raise GalpipeError(f"--properties {item}: the name {name} is taken. Choose another.")
    unit = "Msun/h" if _MASS_FIELD.search(field) else ""
    return [Property(name, field, unit, particle_type=column, logarithmic=logarithmic is not False)]
