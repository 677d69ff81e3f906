import math

import pytest
from rich.cells import cell_len

from fairsweep.display.markdown import pipe_table
from fairsweep.display.table import Cell, Column, Row, Table
from fairsweep.display.terminal import print_table
from fairsweep.display.text import mean_text


@pytest.fixture
def shown(capsys, monkeypatch):
    """The words of each line that a table takes in a terminal of some width, without the rules."""

    def show(table, width=80, **how):
        monkeypatch.setattr("fairsweep.display.terminal.UNWRAPPED_WIDTH", width)
        print_table(table, **how)
        lines = capsys.readouterr().out.splitlines()
        assert max(map(cell_len, lines)) <= width
        return [line.split() for line in lines if line.strip("─ ")]

    return show


def test_names_stay_text_and_counts_get_separators(shown):
    table = Table.of(["group", "real"], [["[/b]:cat:", 1234], ["a\x1b[2J", "–"]], title="[red]")
    assert shown(table) == [["[red]"], ["group", "real"], ["[/b]:cat:", "1,234"], ["a", "[2J", "–"]]


@pytest.mark.parametrize("width", [30, 45, 80, 200])
def test_a_narrow_terminal_loses_no_value_and_no_name(shown, width):
    values = [f"{number}.5±0.25" for number in range(12)]
    heads = ["point", "seed", *"abcdefghijkl"]
    lines = shown(Table.of(heads, [["女性", "7", *values]], names=2), width)[1::2]
    assert {tuple(line[:2]) for line in lines} == {("女性", "7")}
    assert [value for line in lines for value in line[2:]] == values


def test_a_group_of_columns_stays_together(shown):
    columns = [Column(split, name) for split in ("val", "test") for name in "abc"]
    lines = shown(Table.of(["", *columns], [["x", *["12345678"] * 6]]), width=50)
    assert (lines[0], lines[3]) == (["val"] * 3, ["test"] * 3)


def test_what_a_long_table_leaves_out_is_counted(shown):
    table = Table.of(["", *"abcdefghijklmnopqrst"], [[f"r{n}", *range(20)] for n in range(43)])
    *_, last, lines, columns = shown(table, 200)
    assert (last[0], last[-1]) == ("r39", "17")
    assert (lines[:3], columns[:3]) == (["3", "more", "lines"], ["2", "more", "columns"])
    assert shown(table, 200, whole=True)[-1] == ["r42", *map(str, range(20))]


def test_a_table_of_the_report_can_be_shown_in_any_medium(shown):
    rows = [Row("gender", "a|b", [Cell("1.50", 0.015, marks="†")])]
    table = Table("", "", "", ("Attribute", "Group"), [Column("val", "FPR", "↓")], rows)
    assert shown(table) == [["val"], ["Attribute", "Group", "FPR↓"], ["gender", "a|b", "1.50†"]]
    assert pipe_table(table).splitlines() == [
        "| Attribute | Group | val FPR↓ |",
        "| --- | --- | --- |",
        r"| gender | a\|b | 1.50† |",
    ]


@pytest.mark.parametrize(
    ("values", "text"),
    [([0.1234], "12.3"), ([0.1, 0.2, 0.3], "20.0 ±10.0"), ([0.1, math.nan], "–"), ([None], "–")],
)
def test_a_mean_is_undefined_if_one_seed_is(values, text):
    assert mean_text(*values) == text
