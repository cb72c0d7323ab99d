"""Group the nodes of a batch of trees by height, so that the Tree-LSTM runs once per height."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.baselines.alphacfg.language import Language, PartialNode, Tree
from goant.formula.operators import OPERATORS
from goant.formula.tree import FIELD, NUMBER, Formula

MAX_OPERANDS = 3
_NO_LITERAL, _UNKNOWN, _NONTERMINAL = range(3)
_OPERAND_PADDING = (0,) * MAX_OPERANDS


class TreeBatch(NamedTuple):
    """Node IDs start at 1 and ascend with height; 0 denotes a missing operand.

    levels: per height, a (nodes, 2 + MAX_OPERANDS) array of two tokens and the operand IDs.
    readout_ids: (trees, 2), the IDs of each root and of the node that is expanded next.
    """

    levels: list[NDArray[np.int64]]
    readout_ids: NDArray[np.int64]


# The token count determines the network's initial weights, and so every stored run's proposals.
_TOKENIZED_OPERATORS = [
    name
    for name, operator in OPERATORS.items()
    if operator.mined or name in ("power", "ts_idxmax", "ts_idxmin")
]


class NodeTokenizer:
    """Assigns a token to each symbol and literal that the network distinguishes."""

    def __init__(self, language: Language) -> None:
        fields = [(FIELD, leaf.params[0]) for leaf in language.grammar.leaves]
        symbols = dict.fromkeys([NUMBER, *_TOKENIZED_OPERATORS, *fields])
        literals = dict.fromkeys(r.value for r in language.rules if r.kind in ("w", "q", "p"))
        keys = enumerate([None, *symbols, *literals], _NONTERMINAL)
        self._tokens: dict[object, int] = {key: token for token, key in keys}
        self.token_count = _NONTERMINAL + len(self._tokens)

    def encode_node(self, node: Tree) -> tuple[int, int]:
        """Return the tokens of the node's symbol and of its first literal.

        A formula to refine may have symbols outside the grammar, which share one token.
        """
        tokens = self._tokens
        if node.op == FIELD:
            return tokens.get((FIELD, node.params[0]), _UNKNOWN), _NO_LITERAL
        literal = tokens.get(node.params[0], _UNKNOWN) if node.params else _NO_LITERAL
        return tokens.get(node.op, _UNKNOWN), literal


def build_batch(trees: Sequence[Tree], tokenizer: NodeTokenizer) -> TreeBatch:
    """Encode `trees`, storing each distinct subtree once."""
    ids_by_row: dict[tuple[int, ...], int] = {}
    ids_by_text: dict[str, int] = {}
    heights = [-1]

    def visit_node(node: Tree) -> tuple[int, int]:
        """Return the IDs of `node` and of the node in it that is expanded next (0 if none)."""
        if isinstance(node, Formula) and node.text in ids_by_text:
            return ids_by_text[node.text], 0
        children = [visit_node(arg) for arg in node.args]
        operand_ids = [node_id for node_id, _ in children]
        row = (*tokenizer.encode_node(node), *operand_ids, *_OPERAND_PADDING[len(children) :])
        node_id = ids_by_row.setdefault(row, len(heights))
        if node_id == len(heights):
            heights.append(1 + max([heights[operand] for operand in operand_ids], default=-1))
        if isinstance(node, Formula):
            ids_by_text[node.text] = node_id
            return node_id, 0
        return node_id, _find_next_node(node, node_id, children)

    readout_ids = np.array([(root, next_id or root) for root, next_id in map(visit_node, trees)])
    order = np.argsort(heights, kind="stable")
    new_ids = np.argsort(order)
    rows = np.array(list(ids_by_row))[order[1:] - 1]
    rows[:, 2:] = new_ids[rows[:, 2:]]
    bounds = accumulate(np.bincount(heights[1:]).tolist(), initial=0)
    return TreeBatch([rows[start:stop] for start, stop in pairwise(bounds)], new_ids[readout_ids])


def _find_next_node(node: PartialNode, node_id: int, children: list[tuple[int, int]]) -> int:
    """Return the ID of the node expanded next; for `HOLE`, which has no context, its parent's."""
    if node.op is None or None in node.params:
        return node_id if node.args else 0
    pairs = zip(node.args, children, strict=True)
    return next((next_id for arg, (_, next_id) in pairs if type(arg) is PartialNode), 0) or node_id
