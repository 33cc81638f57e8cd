"""Requests that are worked on together, and still get their own answers and errors."""

import asyncio
from functools import partial

from tripfit.service.bulk import ENOUGH_ROWS, Gathering, in_turn, outcomes


def test_only_the_faulty_request_fails_and_none_takes_effect_twice():
    effects = []

    def invert(number):
        inverse = 1 / number
        effects.append(number)
        return inverse

    first, fault, last = outcomes(partial(in_turn, invert), [2, 0, 4])
    assert (first, type(fault), last) == (0.5, ZeroDivisionError, 0.25)
    assert effects == [2, 4]


def test_a_fault_after_the_last_answer_is_logged_and_not_answered(caplog):
    def untidy(requests):
        yield from requests
        raise RuntimeError("while tidying")

    assert list(outcomes(untidy, ["only"])) == ["only"]
    assert "while tidying" in caplog.text


def gathered(*turns):
    """The groups that were worked on, and each request's outcome. A request is its size."""
    groups = []

    async def work(requests):
        groups.append(list(requests))
        await asyncio.sleep(0.01)
        return list(outcomes(lambda sizes: (1 / size for size in sizes), requests))

    async def ask():
        gathering, tasks = Gathering(work), []
        for sizes in turns:
            tasks += [asyncio.create_task(gathering.join(size, size)) for size in sizes]
            while sum(map(len, groups)) < len(tasks):
                await asyncio.sleep(0)
        return await asyncio.gather(*tasks, return_exceptions=True)

    return groups, asyncio.run(ask())


def test_a_request_never_joins_work_that_has_begun():
    groups, (first, fault, late) = gathered([2, 0], [4])
    assert groups == [[2, 0], [4]]
    assert (first, type(fault), late) == (0.5, ZeroDivisionError, 0.25)


def test_a_full_group_takes_no_more():
    groups, answers = gathered([1, ENOUGH_ROWS, 2, 4])
    assert groups == [[1, ENOUGH_ROWS], [2, 4]]
    assert answers == [1, 1 / ENOUGH_ROWS, 0.5, 0.25]
