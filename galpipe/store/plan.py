"""What an ingest has to do: the raw tree set against the request and the earlier store."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from galpipe.catalog.galaxies import Source
from galpipe.catalog.layout import Z_TOLERANCE, canonical_suite, list_redshifts, name_key
from galpipe.catalog.parameters import ParameterTable, read_table
from galpipe.catalog.properties import MASS_CUT, PROPERTIES
from galpipe.catalog.snapshots import Copies, Snapshots
from galpipe.catalog.tree import Holding
from galpipe.errors import GalpipeError, explain
from galpipe.store.blocks import Block
from galpipe.store.choice import catalog_properties
from galpipe.store.manifest import Dataset, Entry
from galpipe.store.request import Request
from galpipe.store.shards import BLOCK


class Update(NamedTuple):
    """One dataset to bring up to date."""

    dataset: Dataset  # as yet without shards
    earlier: Dataset | None
    table: ParameterTable
    blocks: list[Block]


@dataclass
class IngestPlan:
    request: Request
    stored: dict[str, Dataset]  # by label
    updates: list[Update] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, request: Request, holdings: list[Holding], stored: list[Dataset]) -> "IngestPlan":
        plan = cls(request, {dataset.label: dataset for dataset in stored})
        found = {}
        for holding in plan._asked_for(holdings):
            snapshots = found[holding.label] = Snapshots.of(holding)
            try:
                plan._add_set(holding, snapshots)
            except (GalpipeError, OSError) as error:
                plan.faults.append(explain(error))
        for z in request.redshifts:
            if not any(snapshots.standing_for([z]) or snapshots.unreadable for snapshots in found.values()):
                held = "; ".join(f"{label} has {list_redshifts(found[label].by_redshift)}" for label in found)
                raise GalpipeError(f"{request.raw} has no catalogs within {Z_TOLERANCE} of z = {z:g}: {held}.")
        for update in plan.updates:
            _refuse_mixture(update)
        return plan

    @property
    def blocks(self) -> list[Block]:
        return [block for update in self.updates for block in update.blocks]

    @property
    def changed(self) -> int:
        """How many catalogs are new to the store, or wanted with another cut or other properties."""
        count = 0
        for dataset, earlier, _, blocks in self.updates:
            entries = earlier.entries if earlier and not _difference(earlier, dataset) else {}
            count += sum(block.changed(entries) for block in blocks)
        return count

    def _asked_for(self, holdings: list[Holding]) -> list[Holding]:
        everything = ", ".join(holding.label for holding in holdings)
        held_suites = {holding.suite for holding in holdings}
        suites = [suite for name in self.request.suites for suite in _meant(name, self.request.sets, held_suites)]
        for kind, names in (("suite", suites), ("set", self.request.sets)):
            held = {name_key(getattr(holding, kind)) for holding in holdings}
            if missing := [name for name in names if name_key(name) not in held]:
                raise GalpipeError(f"{self.request.raw} has no such {kind} as {missing[0]}. It holds {everything}.")
            if names:
                holdings = [holding for holding in holdings if name_key(getattr(holding, kind)) in map(name_key, names)]
        suitable = [holding for holding in holdings if not holding.unsuitable]
        if not suitable:
            raise GalpipeError(
                f"The simulations in {holdings[0].homes[0]} are {holdings[0].unsuitable}. "
                "Use a hydrodynamic suite of whole volumes."
            )
        self.notes += [f"{other.label}: passed over, as {other.unsuitable}." for other in holdings if other.unsuitable]
        return suitable

    def _add_set(self, holding: Holding, snapshots: Snapshots) -> None:
        asked = self.request.redshifts
        chosen = snapshots.choose(asked)
        if len(chosen) < len(asked) or not asked:
            self.faults += snapshots.unreadable
        if not snapshots.by_redshift and not snapshots.unreadable:
            if not any(
                (dataset.suite, dataset.set) == (holding.suite, holding.set) for dataset in self.stored.values()
            ):
                raise GalpipeError(
                    f"{holding.homes[0]}: no {holding.set} folder holds a catalog, such as groups_090.hdf5. "
                    "Download them."
                )
            self.notes.append(
                f"{holding.label}: its catalogs are gone from the raw tree; the store keeps its galaxies."
            )
        if others := snapshots.by_redshift.keys() - chosen:
            self.notes.append(f"{holding.label}: passed over {list_redshifts(others)}; --z asks for them.")
        if chosen:
            table = read_table(holding.table(), holding.set)
            for z in chosen:
                self._add_dataset(holding, table, z, snapshots.by_redshift[z])

    def _add_dataset(self, holding: Holding, table: ParameterTable, z: float, copies: Copies) -> None:
        earlier = self.stored.get(Dataset.label_of(holding.suite, holding.set, z))
        if earlier and earlier.from_table:
            raise GalpipeError(f"The store has {earlier.label} from a table. Give the catalogs another --work folder.")
        mass_cut = self.request.mass_cut or (earlier.mass_cut if earlier else MASS_CUT)
        properties = earlier.properties if earlier else PROPERTIES
        if self.request.properties:
            properties = catalog_properties(self.request.properties)
        if clash := [name for name in table.names if name.lower() in map(str.lower, properties)]:
            raise GalpipeError(f"{clash[0]} names both a property and a parameter of {table.path}. Rename one.")
        dataset = Dataset(holding.suite, holding.set, z, mass_cut, len(table.values), table.ranges, {}, [], properties)
        blocks: dict[int, Block] = {}

        def block(simulation: int) -> Block:
            index = simulation // BLOCK
            if index not in blocks:
                blocks[index] = Block(dataset.folder(self.request.work), index, z, mass_cut, properties, table.path)
            return blocks[index]

        present = {table.numbers.get(name) for name in copies}
        vanished = {n: entry for n, entry in earlier.entries.items() if n not in present} if earlier else {}
        for name in dict.fromkeys([*holding.folders, *copies]):
            number = table.numbers.get(name)
            try:
                if name not in copies:
                    if number not in vanished:
                        raise GalpipeError(f"{holding.folders[name][0]} has no catalog at z = {z:g}. Download it.")
                elif number is None:
                    raise GalpipeError(f"{table.path} has no row for {name}. Download the set's current table.")
                else:
                    source = _only_copy(copies[name])
                    block(number).sources[number] = source, table.omega_m(number)
            except (GalpipeError, OSError) as error:
                self.faults.append(explain(error))
        if vanished:
            fate = "pruned from the store" if self.request.prune else "kept in the store; --prune drops them"
            self.notes.append(
                f"{dataset.label}: the catalogs of {len(vanished):,} simulations are gone, and are {fate}."
            )
        for number in () if self.request.prune else vanished:
            block(number).vanished.append(vanished[number])
        self.updates.append(Update(dataset, earlier, table, [blocks[index] for index in sorted(blocks)]))


def _meant(suite: str, sets: Sequence[str], held: Collection[str]) -> list[str]:
    """The suites that a name stands for: with --set SB35, IllustrisTNG is IllustrisTNG-L50n512."""
    implied = [canonical_suite(suite, set) for set in sets]
    return [name if name in held else suite for name in implied] or [suite]


def _only_copy(sources: list[Source]) -> Source:
    """Links to one file are one copy."""
    first = sources[0].files[0]
    for other in sources[1:]:
        if not other.files[0].samefile(first):
            raise GalpipeError(
                f"{first} and {other.files[0]} are two copies of one catalog. "
                "Remove one, or ingest a folder that holds only one."
            )
    return sources[0]


def _difference(earlier: Dataset, dataset: Dataset) -> str:
    """Why the galaxies stored earlier cannot be reused, if they cannot."""
    if earlier.mass_cut != dataset.mass_cut:
        return f"were cut at {earlier.mass_cut:g} Msun/h, not {dataset.mass_cut:g}"
    return "have other properties than those asked for" if earlier.properties != dataset.properties else ""


def _refuse_mixture(update: Update) -> None:
    """Simulations that cannot be read again must fit those that can."""
    dataset, earlier, table, blocks = update
    kept: list[Entry] = [entry for block in blocks for entry in block.vanished]
    if not earlier or not kept:
        return
    cause = _difference(earlier, dataset)
    same_values = all(earlier.values[entry.simulation] == table.values.get(entry.simulation) for entry in kept)
    if not cause and (earlier.parameters != table.names or not same_values):
        cause = f"have other parameters than {table.path} gives"
    if not cause:
        return
    raise GalpipeError(
        f"{dataset.label}: {len(kept):,} simulations in the store {cause}, and their catalogs are not in the raw tree. "
        "Download them again, drop them with --prune, or use another --work folder."
    )
