"""Merge lattices, apart from the loops that are made from them."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from tcgen.nest.lattice import ALWAYS, NEVER, Lattice

a, b, c = map(Lattice.of, "abc")
SUBSETS = [set(chosen) for count in range(5) for chosen in combinations("abcd", count)]
formulas = st.recursive(
    st.sampled_from("abcd"), lambda inner: st.tuples(st.sampled_from([all, any]), st.lists(inner, max_size=3))
)


def built(formula):
    if isinstance(formula, str):
        return Lattice.of(formula)
    return (Lattice.all_of if formula[0] is all else Lattice.any_of)(map(built, formula[1]))


def truth(formula, present):
    return formula in present if isinstance(formula, str) else formula[0](truth(f, present) for f in formula[1])


def points(lattice):
    return ["".join(point) for point in lattice.points()]


def test_a_product_intersects_and_a_sum_unites():
    product, total = Lattice.all_of([a, b]), Lattice.any_of([a, b])
    assert (points(product), product.required, product.is_union) == (["ab"], ("a", "b"), False)
    assert (points(total), total.required, total.is_union) == (["ab", "a", "b"], (), True)


def test_points_go_from_the_largest_to_the_smallest():
    lattice = Lattice.all_of([Lattice.any_of([a, b]), c])
    assert (points(lattice), lattice.required, lattice.show()) == (["abc", "ac", "bc"], ("c",), "(a or b) and c")


def test_what_cannot_matter_is_dropped():
    assert Lattice.any_of([a, ALWAYS]) == ALWAYS
    assert Lattice.all_of([a, NEVER]) == NEVER
    assert Lattice.all_of([a, ALWAYS, a, Lattice.any_of([a, b])]) == a


def test_a_wide_lattice_is_never_enumerated():
    lattice = Lattice.any_of(Lattice.all_of([a, Lattice.of(n)]) for n in range(200))
    assert (len(lattice.atoms), lattice.required, len(next(lattice.points()))) == (201, ("a",), 201)


@given(formulas, st.dictionaries(st.sampled_from("abcd"), st.booleans()))
def test_a_lattice_has_the_truth_table_of_its_formula(formula, known):
    lattice, yes = built(formula), {atom for atom, present in known.items() if present}
    rest = lattice.given(known)
    assert not set(rest.atoms) & set(known)
    for present in SUBSETS:
        assert lattice.holds(present) == truth(formula, present)
        assert rest.holds(present) == truth(formula, present - set(known) | yes)
