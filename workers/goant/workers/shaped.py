"""The islands of the objective `yield`, which recombine shaped genes' inputs and statistics."""

from collections.abc import Mapping, Sequence, Set
from functools import lru_cache
from random import Random

from goant.archive.view import Elite, MapView
from goant.formula.grammar import Grammar
from goant.formula.operators import OPERATORS, Kind
from goant.formula.tree import Formula, make_call
from goant.formula.variation import Path, get_subtree, list_paths, mutate_subtree, replace_subtree
from goant.search.trial import BLEND, Proposal
from goant.workers.connector import Connector
from goant.workers.exploiter import Exploiter
from goant.workers.genes import GeneSampler
from goant.workers.island import Island

_GENE_SHARE = 0.5
_EXCHANGE_SHARE = 0.6
_COST_PER_NODE = 0.02


class ShapedIsland(Island):
    """Samples genes if `use_genes` is true, and trees of the plain grammar otherwise."""

    def __init__(self, grammar: Grammar, seed: int, tournament_size: int, use_genes: bool) -> None:
        super().__init__(grammar, seed, tournament_size)
        self._genes = GeneSampler(grammar) if use_genes else None

    def _sample_parentless(self, rng: Random) -> Proposal:
        if self._genes is None:
            return super()._sample_parentless(rng)
        return Proposal(self._genes.sample_gene(rng), self.role, "gene")

    def _compute_fitness(self, elite: Elite) -> float:
        return elite.score * (1 - _COST_PER_NODE * elite.formula.size)


class ShapedExplorer(ShapedIsland):
    """Proposes new genes, and elites with a replaced input or statistic.

    It uses no parents in the first `opening_length` trials. `fixed_proposals` maps some of those
    trials' numbers to their proposals.
    """

    role = "explorer"

    def __init__(
        self,
        grammar: Grammar,
        seed: int,
        tournament_size: int,
        use_genes: bool,
        opening_length: int,
        fixed_proposals: Mapping[int, Proposal],
    ) -> None:
        super().__init__(grammar, seed, tournament_size, use_genes)
        self._opening_length = opening_length
        self._fixed_proposals = fixed_proposals
        self._fixed_texts = {proposal.formula.text for proposal in fixed_proposals.values()}

    def draft_proposals(
        self, view: MapView, numbers: Sequence[int], seen: Set[str], count: int
    ) -> list[list[Proposal]]:
        if numbers[0] <= self._opening_length:
            view, seen = MapView((), view.quality_floor), seen | self._fixed_texts
        return super().draft_proposals(view, numbers, seen, count)

    def _sample_proposal(self, view: MapView, rng: Random) -> Proposal | None:
        if rng.random() < _GENE_SHARE:
            return self._sample_parentless(rng)
        parent = self._select_parent(view, rng)
        formula, genes, grammar = parent.formula.unsigned, self._genes, self._grammar
        edit = rng.choices(("input", "statistic", "subtree"), (2, 2, 1))[0]
        if edit == "subtree" or genes is None or not _find_input_paths(formula):
            return self._build_proposal(mutate_subtree(formula, grammar, rng), "subtree", parent)
        path = rng.choice(_find_input_paths(formula))
        if edit == "input":
            child = replace_subtree(formula, path, genes.sample_quantity(rng))
        else:
            sampler = rng.choice((genes.sample_statistic, genes.sample_paired_statistic))
            child = replace_subtree(formula, path[:-1], sampler(get_subtree(formula, path), rng))
        return self._build_proposal(grammar.accept_formula(child), edit, parent)


class ShapedExploiter(ShapedIsland, Exploiter):
    """The Exploiter, with the size penalty and the genes of `ShapedIsland`."""


class ShapedConnector(ShapedIsland, Connector):
    """Blends the view's pairs. In the remaining slots it recombines distant elites."""

    def draft_proposals(
        self, view: MapView, numbers: Sequence[int], seen: Set[str], count: int
    ) -> list[list[Proposal]]:
        candidates = (self._build_blend(*pair) for pair in view.pairs)
        blends = [[b] for b in candidates if b and b.formula.text not in seen][: len(numbers)]
        return blends + super().draft_proposals(view, numbers[len(blends) :], seen, count)

    def _build_blend(self, first: Elite, second: Elite) -> Proposal | None:
        same_sign = (first.formula.op == "neg") == (second.formula.op == "neg")
        ranks = (make_call("rank", elite.formula.unsigned) for elite in (first, second))
        blend = make_call("add" if same_sign else "sub", *ranks)
        return self._build_proposal(self._grammar.accept_formula(blend), BLEND, first, second)

    def _sample_proposal(self, view: MapView, rng: Random) -> Proposal | None:
        if rng.random() >= _EXCHANGE_SHARE:
            return super()._sample_proposal(view, rng)
        first, second = self._select_distant_pair(view, rng)
        child = exchange_input(first.formula.unsigned, second.formula.unsigned, rng)
        return self._build_proposal(
            child and self._grammar.accept_formula(child), "exchange", first, second
        )


def exchange_input(recipient: Formula, donor: Formula, rng: Random) -> Formula | None:
    """Replace an input of one of `recipient`'s statistics with one of `donor`'s."""
    if not (_find_input_paths(recipient) and _find_input_paths(donor)):
        return None
    subtree = get_subtree(donor, rng.choice(_find_input_paths(donor)))
    return replace_subtree(recipient, rng.choice(_find_input_paths(recipient)), subtree)


def _is_statistic(node: Formula) -> bool:
    operator = OPERATORS.get(node.op)
    return operator is not None and operator.windowed and operator.kind is not Kind.LAG


@lru_cache(maxsize=4096)
def _find_input_paths(formula: Formula) -> tuple[Path, ...]:
    """Return the paths to the operands of the innermost window statistics."""
    return tuple(
        (*path, index)
        for path in list_paths(formula)
        if _is_statistic(node := get_subtree(formula, path))
        for index, operand in enumerate(node.args)
        if not any(map(_is_statistic, operand.walk()))
    )
