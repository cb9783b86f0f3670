import unittest

from .systems import PEERS
from .table import Line, Reading, cell, number, ratio, render

ALL = list(PEERS.values())


def line(more_is_better: bool, values: dict[str, list[float]]) -> Line:
    return Line("x", more_is_better, {name: [Reading(v) for v in values[name]] for name in values})


class TableTest(unittest.TestCase):
    def test_numbers_keep_three_digits(self) -> None:
        shown = [number(value) for value in (402_345, 6.589, 0.05912, -0.4, 0)]
        self.assertEqual(shown, ["402,000", "6.59", "0.0591", "-0.4", "0"])

    def test_a_cell_has_median_range_notes_and_failures(self) -> None:
        turns = [Reading(900, "N = 5"), None, Reading(100, "N = 5"), Reading(200, "N = 5")]
        self.assertEqual(cell(turns), "200 (100 to 900); N = 5; 1 of 4 failed")
        self.assertEqual(cell([None]), "1 of 1 failed")

    def test_a_rate_is_set_against_the_fastest_durable_peer(self) -> None:
        rates = line(
            True, {"belfry": [1, 8, 9], "graphile": [2], "bullmq": [4], "quartz-ram": [99]}
        )
        self.assertEqual(ratio(rates, ALL), "2 × bullmq")

    def test_a_longer_time_is_a_ratio_below_one(self) -> None:
        times = line(False, {"belfry": [8], "graphile": [2], "bullmq": [4]})
        self.assertEqual(ratio(times, ALL), "0.25 × graphile")

    def test_a_peer_that_did_less_work_is_not_the_best(self) -> None:
        memory = line(False, {"belfry": [100], "graphile": [300]})
        memory.readings["quartz-pg"] = [Reading(50, comparable=False)]
        self.assertEqual(ratio(memory, ALL), "3 × graphile")

    def test_there_is_no_ratio_to_nothing(self) -> None:
        self.assertEqual(ratio(line(True, {"belfry": [1]}), ALL), "")
        self.assertEqual(ratio(line(True, {"belfry": [1], "bullmq": [0]}), ALL), "")

    def test_a_peer_that_sat_out_has_an_empty_cell(self) -> None:
        table = render([line(True, {"belfry": [600], "bullmq": [200]})], ALL[:2])
        self.assertEqual(table.splitlines()[-1], "| x | 600 |  | 200 | 3 × bullmq |")
