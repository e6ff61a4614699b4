"""The CFG algorithms against their definitions, on random graphs."""

import random

import pytest

from irlower.support import cfg


def make_random_graph(seed):
    generator = random.Random(seed)
    count = generator.randint(1, 9)
    return [generator.sample(range(1, count), min(count - 1, generator.randint(0, 2))) for _ in range(count)]


def make_deep_graph(seed):
    """Return a chain with a few other edges, whose dominator tree is deep enough to use long jump pointers."""
    generator = random.Random(seed)
    successors = [[block + 1] for block in range(39)] + [[]]
    for _ in range(generator.randint(1, 8)):
        generator.choice(successors).insert(generator.randint(0, 1), generator.randrange(1, 40))
    return successors


@pytest.mark.parametrize("make_graph", [make_random_graph, make_deep_graph])
def test_dominance_matches_reachability_definition(make_graph):
    for seed in range(300):
        successors = make_graph(seed)
        order = cfg.compute_reverse_postorder(successors)
        assert sorted(order) == sorted(cfg.find_reachable(successors, [0]))
        tree = cfg.DominatorTree(cfg.compute_predecessors(successors), order)
        blocks = range(len(successors))
        for dominator in blocks:
            bypassing = cfg.find_reachable(successors, [0], set(blocks) - {dominator}) if dominator else set()
            expected = set(order) - bypassing
            assert {block for block in blocks if tree.dominates(dominator, block)} == expected, seed


def test_reverse_postorder_lists_first_successors_first():
    assert cfg.compute_reverse_postorder([[2, 1], [3], [3], []]) == [0, 2, 1, 3]
    assert cfg.compute_reverse_postorder([[2, 1], [3], [3], []], 0, {1, 3}) == [0, 1, 3]


def test_nested_loops():
    successors = [[1], [2], [3], [2, 4], [1, 5], [5, 6], [], [3]]
    loops = cfg.LoopForest(cfg.compute_predecessors(successors), cfg.compute_reverse_postorder(successors))
    assert loops.headers == [-1, 1, 2, 2, 1, 5, -1, -1]
    assert loops.depths == [0, 1, 2, 2, 1, 1, 0, 0]
    assert [loops.parents[header] for header in (1, 2, 5)] == [-1, 1, -1]
