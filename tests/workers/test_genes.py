from random import Random

from hypothesis import given
from hypothesis import strategies as st

from goant.formula.grammar import Grammar
from goant.formula.units import find_unit_error
from goant.formula.vocabulary import UNITS, Vocabulary
from goant.workers.genes import GeneSampler
from goant.workers.staples import sample_staples
from tests.markets import get_small_context, search_in_memory

BAR_FIELDS = {"close": "price", "open": "price", "returns": "none"}
OTHER_FIELDS = {
    **{"high": "price", "low": "price", "volume": "shares", "amount": "money"},
    **{"microprice": "price", "imbalance1": "none", "depth": "shares", "earnings": "money"},
}


def create_grammar(fields):
    return Grammar(Vocabulary({name: UNITS[unit] for name, unit in fields.items()}))


@given(st.sets(st.sampled_from(sorted(OTHER_FIELDS))), st.integers(0, 10**6))
def test_sample_gene_returns_valid_formula_of_available_fields(names, seed):
    grammar = create_grammar(BAR_FIELDS | {name: OTHER_FIELDS[name] for name in sorted(names)})
    genes, rng = GeneSampler(grammar), Random(seed)
    for gene in (genes.sample_gene(rng) for _ in range(10)):
        assert set(gene.fields) <= set(grammar.vocabulary.fields)
        assert find_unit_error(gene, grammar.vocabulary.fields) is None
        assert gene.unsigned.depth <= 5


def test_sample_gene_uses_book_and_user_fields():
    genes, rng = GeneSampler(create_grammar(BAR_FIELDS | OTHER_FIELDS)), Random(0)
    assert {name for _ in range(300) for name in genes.sample_gene(rng).fields} == {
        *BAR_FIELDS,
        *OTHER_FIELDS,
    }


def test_sample_staples_covers_exactly_the_available_fields():
    for fields in (BAR_FIELDS, BAR_FIELDS | OTHER_FIELDS):
        staples = sample_staples(create_grammar(fields), Random(0), 1000)
        assert {name for formula in staples for name in formula.fields} == set(fields)
    assert len(set(sample_staples(create_grammar(BAR_FIELDS), Random(0), 4))) == 4


def test_genes_are_rejected_less_often_than_plain_trees():
    def count_rejections(method):
        journal = search_in_memory(
            get_small_context(), method=method, objective="yield", budget=200
        )
        return sum(journal.count_trials_by_gate()["admission"].values())

    assert count_rejections("random-genes") < count_rejections("random")
