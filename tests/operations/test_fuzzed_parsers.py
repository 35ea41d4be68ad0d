"""The fuzzers' checks hold for their seeds."""

from importlib import import_module

import pytest


@pytest.mark.parametrize("name", ["archives", "streams", "runner_protocol", "front_matter", "proxy"])
def test_a_parser_copes_with_its_fuzzers_seeds(name):
    target = import_module(f"tests.fuzzing.{name}")
    for seed in target.SEEDS:
        target.check(seed)
