"""Bounded discrete logs, at the edges of the baby steps and of the bound."""

from functools import cache

import pytest
from py_arkworks_bls12381 import GT
from reference.groups import G, H, times

from vfefl.algebra.dlog import LogTable, log_table


@cache
def element(log):
    return GT.pairing(times(G, log), H)


@pytest.mark.parametrize("size", [1, 2, 7, 8])
def test_every_log_is_found_under_the_tightest_bound(size):
    table, logs = LogTable(size), list(range(-26, 27))
    assert [table.log(element(log), abs(log)) for log in logs] == logs


@pytest.mark.parametrize("log", [200, -200, 2**200])
def test_a_log_far_past_the_bound_is_not_found(log):
    assert LogTable(8).log(element(log), 100) is None


@pytest.mark.parametrize("search", [0, 1, 10**6])
def test_a_table_for_any_search_finds_logs_past_it(search):
    assert log_table(search).log(element(-3001), 3001) == -3001
