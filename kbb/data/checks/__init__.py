"""Testing a reading against the rows.

Each check returns the reading, amended where the rows settle a role. Where two readings would give different
answers it refuses, naming the column and the setting for each. No check overrules a role that was given.
"""

from __future__ import annotations

from collections.abc import Callable

from kbb.data.checks import amounts, blanks, clock, endings, episodes, resets, snapshots, state
from kbb.data.reading import Reading

Check = Callable[[Reading], Reading]

# Later checks rely on what earlier ones have settled: whose the rows are, then their order, then how episodes end.
OF_ORDER = (
    *(amounts.tallies, episodes.ids_of_pairs, endings.inverted_flag, clock.direction, clock.other_clocks),
    *(resets.rows_after_endings, endings.terminal_column),
    *(episodes.joined, episodes.interleaved, snapshots.one_row_each),
)
OF_ENDINGS = (endings.final_states, endings.marks, amounts.last_rewards, endings.unexplained_stops)
OF_STEPS = (amounts.durations, clock.gaps, blanks.blanks)
OF_ROWS = (endings.terminal_rows, amounts.weights, state.outcomes)

# What a layout's adapter has made needs no test.
BY_LAYOUT: dict[str | None, tuple[Check, ...]] = {
    "events": (endings.terminal_rows,),
    "spells": OF_ROWS,
    "wide": (endings.final_states, amounts.last_rewards, clock.gaps, blanks.blanks, *OF_ROWS),
    "paths": (endings.final_states, amounts.last_rewards, endings.unexplained_stops, *OF_ROWS),
}


def settle(reading: Reading, layout: str | None) -> Reading:
    """The reading that the rows bear out."""
    of_log = (*OF_ORDER, *OF_ENDINGS, *OF_STEPS) if reading.needs_order else (endings.final_states,)
    for check in (state.empty_columns, *BY_LAYOUT.get(layout, (*of_log, *OF_ROWS))):
        reading = check(reading)
    return reading
