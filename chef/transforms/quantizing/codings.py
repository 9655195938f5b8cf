"""Scales and zero points for computed tensors, and which tensors must share theirs."""

from collections.abc import Iterable, Mapping
from random import Random

from chef.model import Graph, Quantization
from chef.ops.operands import Range
from chef.transforms.quantizing.schemes import coding_for, stated_zero_point

# The most room that is left beyond the calibrated values, as shares of their range. It makes zero
# points vary with the seed, and puts an activation's clamp inside the type's own.
_ROOM_BELOW, _ROOM_ABOVE = 0.2, 0.08
_LEAST_SHARE_OF_A_SIDE = 0.3


class Pool:
    """Tensors with one coding. It may be `fixed` already, or be chosen for a graph input."""

    def __init__(self, index: int, fixed: Quantization | None = None, fed: bool = False) -> None:
        self.members = [index]
        self.fixed, self.fed = fixed, fed
        # Of the constants that take this coding too.
        self.spans: list[Range] = []

    @property
    def is_free(self) -> bool:
        return self.fixed is None and not self.fed

    def is_like(self, other: "Pool") -> bool:
        if self.fixed or other.fixed:
            return self.fixed is not None and self.fixed.maps_like(other.fixed)
        return self.fed == other.fed


class Codings:
    """The pools of one graph's tensors."""

    def __init__(self, graph: Graph, seed: int) -> None:
        self.pools: dict[int, Pool] = {}
        self._graph, self._seed = graph, seed

    def merge(self, indices: Iterable[int]) -> None:
        """Of several fixed codings, the first stands."""
        pools = list(dict.fromkeys(self.pools[index] for index in indices))
        largest = max(pools, key=lambda pool: len(pool.members))
        largest.fixed = next((pool.fixed for pool in pools if pool.fixed), None)
        largest.fed = any(pool.fed for pool in pools)
        for pool in pools:
            if pool is not largest:
                largest.members += pool.members
                largest.spans += pool.spans
                self.pools |= dict.fromkeys(pool.members, largest)

    def choose_for_inputs(self, ranges: Mapping[int, Range]) -> None:
        """One side of the range is cut short, so that the zero point varies."""
        for pool in self._distinct():
            if pool.fed and not pool.fixed:
                own = [ranges[index] for index in pool.members if index in ranges]
                low, high = max(span[0] for span in own), min(span[1] for span in own)
                dice = self._dice(pool)
                share = dice.uniform(_LEAST_SHARE_OF_A_SIDE, 1) if low < 0 < high else 1
                low, high = (low * share, high) if dice.random() < 0.5 else (low, high * share)
                self._fix(pool, _hull([(low, high), *map(_with_room, pool.spans)]))
            if pool.fixed:
                self._hand_out(pool)

    @property
    def are_chosen(self) -> bool:
        return all(pool.fixed for pool in self.pools.values())

    def choose_the_rest(self, spans: Mapping[int, Range]) -> None:
        for pool in self._distinct():
            if not pool.fixed:
                own = [spans[index] for index in pool.members if index in spans]
                (low, high), dice = _hull([*own, *pool.spans]), self._dice(pool)
                below, above = (dice.uniform(0, room) for room in (_ROOM_BELOW, _ROOM_ABOVE))
                self._fix(pool, (low - (high - low) * below, high + (high - low) * above))
                self._hand_out(pool)

    def _distinct(self) -> Iterable[Pool]:
        return dict.fromkeys(self.pools.values())

    def _dice(self, pool: Pool) -> Random:
        name = self._graph.tensors[min(pool.members)].name
        return Random(f"{self._seed}/{name or min(pool.members)}".encode("utf-8", "replace"))

    def _fix(self, pool: Pool, span: Range) -> None:
        tensors = [self._graph.tensors[index] for index in sorted(pool.members)]
        stated = (point for point in map(stated_zero_point, tensors) if point is not None)
        pool.fixed = coding_for(span, tensors[0].type, zero_point=next(stated, None))

    def _hand_out(self, pool: Pool) -> None:
        for index in pool.members:
            self._graph.tensors[index].quant = pool.fixed and pool.fixed.clone()


def _hull(spans: list[Range]) -> Range:
    return min((low for low, _ in spans), default=0), max((high for _, high in spans), default=0)


def _with_room(span: Range) -> Range:
    """So that a fill value is not the type's limit, which a faulty kernel may give too."""
    return span[0] * (1 + _ROOM_BELOW), span[1] * (1 + _ROOM_ABOVE)
