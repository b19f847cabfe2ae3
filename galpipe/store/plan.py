"""What an ingest has to do: the raw tree set against the request and the earlier store."""

from dataclasses import dataclass, field
from typing import NamedTuple

from galpipe.catalog.galaxies import Source
from galpipe.catalog.layout import Z_TOLERANCE, list_redshifts, name_key
from galpipe.catalog.parameters import ParameterTable, read_table
from galpipe.catalog.properties import MASS_CUT
from galpipe.catalog.snapshots import Copies, Snapshots
from galpipe.catalog.tree import Holding, is_dark
from galpipe.errors import GalpipeError, explain
from galpipe.store.blocks import Block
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
    orders: list[Update] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, request: Request, holdings: list[Holding], stored: list[Dataset]) -> "IngestPlan":
        survey = cls(request, {dataset.label: dataset for dataset in stored})
        found = {}
        for holding in survey._asked_for(holdings):
            snapshots = found[holding.label] = Snapshots.of(holding)
            try:
                survey._add_set(holding, snapshots)
            except (GalpipeError, OSError) as error:
                survey.faults.append(explain(error))
        for z in request.redshifts:
            if not any(snapshots.standing_for([z]) or snapshots.unreadable for snapshots in found.values()):
                held = "; ".join(f"{label} has {list_redshifts(found[label].by_redshift)}" for label in found)
                raise GalpipeError(f"{request.raw} has no catalogs within {Z_TOLERANCE} of z = {z:g}: {held}.")
        for order in survey.orders:
            _refuse_mixture(order)
        return survey

    @property
    def blocks(self) -> list[Block]:
        return [block for order in self.orders for block in order.blocks]

    @property
    def changed(self) -> int:
        """How many catalogs are new to the store, or wanted with another cut."""
        count = 0
        for dataset, earlier, _, blocks in self.orders:
            entries = earlier.entries if earlier and earlier.mass_cut == dataset.mass_cut else {}
            count += sum(block.changed(entries) for block in blocks)
        return count

    def _asked_for(self, holdings: list[Holding]) -> list[Holding]:
        everything = ", ".join(holding.label for holding in holdings)
        for kind, names in (("suite", self.request.suites), ("set", self.request.sets)):
            held = {name_key(getattr(holding, kind)) for holding in holdings}
            if missing := [name for name in names if name_key(name) not in held]:
                raise GalpipeError(f"{self.request.raw} has no such {kind} as {missing[0]}. It holds {everything}.")
            if names:
                holdings = [holding for holding in holdings if name_key(getattr(holding, kind)) in map(name_key, names)]
        lit = [holding for holding in holdings if not is_dark(holding.suite)]
        if not lit:
            raise GalpipeError(f"{holdings[0].homes[0]} is a dark-matter-only suite. Use its hydrodynamic twin.")
        self.notes += [f"{dark.label}: passed over, as dark-matter-only." for dark in holdings if dark not in lit]
        return lit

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
        mass_cut = self.request.mass_cut or (earlier.mass_cut if earlier else MASS_CUT)
        dataset = Dataset(holding.suite, holding.set, z, mass_cut, len(table.values), table.ranges, {}, [])
        blocks: dict[int, Block] = {}

        def block(simulation: int) -> Block:
            index = simulation // BLOCK
            if index not in blocks:
                blocks[index] = Block(dataset.folder(self.request.work), index, z, mass_cut, table.path)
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
        self.orders.append(Update(dataset, earlier, table, [blocks[index] for index in sorted(blocks)]))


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


def _refuse_mixture(order: Update) -> None:
    """Simulations that cannot be read again must fit those that can."""
    dataset, earlier, table, blocks = order
    kept: list[Entry] = [entry for block in blocks for entry in block.vanished]
    if not earlier or not kept:
        return
    if earlier.mass_cut != dataset.mass_cut:
        cause = f"were cut at {earlier.mass_cut:g} Msun/h, not {dataset.mass_cut:g}"
    elif earlier.parameters != table.names or any(
        earlier.values[entry.simulation] != table.values.get(entry.simulation) for entry in kept
    ):
        cause = f"have other parameters than {table.path} gives"
    else:
        return
    raise GalpipeError(
        f"{dataset.label}: {len(kept):,} simulations in the store {cause}, and their catalogs are not in the raw tree. "
        "Download them again, drop them with --prune, or use another --work folder."
    )
