import pytest

from tests.broken.miswirings import MISWIRINGS
from tests.broken.registry import all_faults
from threadproof.harness.clauses import catalogue

CLAUSES = {clause.id: clause for clause in catalogue()}


@pytest.mark.parametrize("fault", all_faults(), ids=lambda fault: f"{fault.clause}:{fault.name}")
def test_a_broken_server_fails_the_clause_that_it_breaks(fault, check_through, proxy):
    [result] = check_through(fault.behaviour, [CLAUSES[fault.clause]], **fault.settings).checks

    assert proxy.errors == []
    assert result.outcome == "fail", result.message


def test_every_must_clause_has_a_broken_server():
    musts = {clause.id for clause in catalogue() if clause.level == "MUST"}
    miswired = {clause for miswiring in MISWIRINGS.values() for clause in miswiring.failures}

    assert musts - {fault.clause for fault in all_faults()} - miswired == set()


def test_clause_ids_are_unique():
    assert len(CLAUSES) == len(catalogue())
