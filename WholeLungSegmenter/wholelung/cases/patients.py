"""Grouping of cases by patient. The cases of one group are not statistically independent."""

from collections.abc import Iterable, Mapping

from scipy.cluster.hierarchy import DisjointSet


def group_by_patient(identifiers: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """Return sorted groups of case names. Cases that share an identifier are in one group, transitively.

    Args:
        identifiers: For each case name, its patient pseudonym, study pseudonym or content hash. Empty ones are ignored.
    """
    groups = DisjointSet(identifiers)
    first_case_names: dict[str, str] = {}
    for case_name, case_identifiers in identifiers.items():
        for identifier in filter(None, case_identifiers):
            groups.merge(case_name, first_case_names.setdefault(identifier, case_name))
    return sorted(sorted(group) for group in groups.subsets())
