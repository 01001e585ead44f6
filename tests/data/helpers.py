"""Small tables from rows, and transitions back into rows."""

import pytest

from kbb.data import prepare
from kbb.errors import InputError
from kbb.question import Question
from kbb.tables import read


def columns_of(header, *rows):
    """A dict of columns, from names that are separated by spaces and a tuple for each row."""
    return {name: list(cells) for name, cells in zip(header.split(), zip(*rows, strict=True), strict=True)}


def prepared(table, gamma=0.9, policy=None, **roles):
    return prepare(read(table), Question(gamma=gamma, policy=policy, columns=roles))


def refusal(table, **request):
    with pytest.raises(InputError) as caught:
        prepared(table, **request)
    return caught.value.detail


def cell(ready, index):
    """The first state column's value at one of the encoded states."""
    return ready.encoding.features[0].decode(ready.transitions.states[index, 0])


def steps(ready):
    """(state, reward, next state) for each transition, with None after an ending."""
    data = ready.transitions
    return [
        (cell(ready, here), reward, cell(ready, after) if discount else None)
        for here, reward, after, discount in zip(
            data.state_index, data.reward, data.next_index, data.discount, strict=True
        )
    ]


def starts(ready):
    return [cell(ready, index) for index in ready.transitions.start]
