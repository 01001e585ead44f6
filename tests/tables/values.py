import math


def values(table, name):
    """A column as its kind reads it, with None where it is empty."""
    if table.kind(name) == "text":
        return table.labels(name).to_pylist()
    numbers = table.times(name) if table.kind(name) == "time" else table.numbers(name)
    return [None if math.isnan(number) else number for number in numbers]


def contents(table):
    return {name.lower(): values(table, name) for name in table.names}
