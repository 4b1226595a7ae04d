import gzip
import re

import pytest

from nfq.data import describe


def german(text):
    text = re.sub(r"(\d+)-(\d+)-(\d+)", r"\3.\2.\1", text.replace(",", ";"))
    return re.sub(r"(;-?\d+)\.", r"\1,", text)


def upper_header(text):
    header, rows = text.split("\n", 1)
    return f"{header.upper()}\n{rows}"


def indexed(name):
    def change(text):
        return "".join(f"{i or name},{line}" for i, line in enumerate(text.splitlines(True)))

    return change


SAME = {
    "clean": lambda t: t,
    "tabs": lambda t: t.replace(",", "\t"),
    "bars": lambda t: t.replace(",", "|"),
    "decimal commas": german,
    "quoted decimal commas": lambda t: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', t),
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r").encode(),
    "no last newline": str.rstrip,
    "utf-8 mark": lambda t: t.encode("utf-8-sig"),
    "utf-16": lambda t: t.encode("utf-16"),
    "utf-16 with no mark": lambda t: t.encode("utf-16-be"),
    "utf-32": lambda t: t.encode("utf-32"),
    "windows-1252": lambda t: f"Four n° 2\n{t}".encode("cp1252"),
    "title": lambda t: f'sep=,\nThe 5" oven\nLogged: state, action, reward\n\n{t}',
    "empty rows": lambda t: t.replace(",1,0\n", ",1,0\n\n,,,,,,,\n  \n , ,\n"),
    "empty first row": lambda t: t.replace("truncated\n", "truncated\n\n"),
    "spaces": lambda t: t.replace(",", " , "),
    "quotes": lambda t: re.sub(r"[^,\n]+", r'"\g<0>"', t),
    "spaces and quotes": lambda t: re.sub(r"[^,\n]+", r' "\g<0>"', t),
    "header case": upper_header,
    "label case": lambda t: t.replace("shut,high,-4", "Shut.,HIGH,-4"),
    "flag words": lambda t: t.replace(",0,0\n", ",FALSE,no\n").replace(",1,0\n", ",Yes,0.0\n"),
    "only set flags": lambda t: t.replace(",0,", ",,").replace(",0\n", ",\n"),
    "short last row": lambda t: t.replace(",,,0,0", ""),
    "missing marks": lambda t: t.replace(",,,0,0", ",NA,NA,0,0"),
    "trailing separator": lambda t: t.replace("\n", ",\n"),
    "trailing separator in rows": lambda t: re.sub(r"(\d)\n", r"\1,\n", t),
    "minus sign": lambda t: t.replace(",-", ",\N{MINUS SIGN}"),
    "index": indexed(""),
    "index saved twice": indexed("Unnamed: 0"),
    "clock with a unit": lambda t: t.replace("time", "Time (UTC)"),
}


@pytest.mark.parametrize("change", SAME)
def test_a_file_as_people_save_it_reads_the_same(change, oven, read, assert_oven):
    log = read(SAME[change](oven))
    assert_oven(log)
    assert describe(log)["rows"] == 8


def test_numpy_text(read):
    assert read("# x action reward\n1.5  0 1\n2.5  1 1\n").next_obs.tolist() == [[2.5]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("30.5", "", "line 4, column 'heat': the cell is empty"),
        ("30.5", "hot", "line 4, column 'heat': 'hot' is not a number"),
        ("20.5", "n/a", "line 2, column 'heat': 'n/a' is not a number"),
        ("30.5", "NaN", "line 4, column 'heat': 'NaN' is not a finite"),
        ("51.5", "-inf", "line 9, column 'heat': '-inf' is not a finite"),
        ("0.25", "1e39", "line 4, column 'reward': '1e39' is not a finite"),
        ("0.25", "", "line 4, column 'reward': the cell is empty"),
        ("30.5", '"30,5"', "line 4, column 'heat': '30,5' is ambiguous"),
        ("30.5", "30,5", "line 4: 9 cells, but the header has 8"),
        ("30.5", '"30.5', "line 4: a quote is not closed"),
        ("high,0.25", ",0.25", "line 4, column 'action': the cell is empty"),
        ("high,0.25", "3,0.25", "line 4, column 'action': '3' is a number in a column of text"),
        ("30.5,shut", "30.5,5", "line 4, column 'door': '5' is a number in a column of text"),
        ("30.5,shut", "30.5,", "line 4, column 'door': the cell is empty"),
        ("0.25,0", "0.25,2", "line 4, column 'terminated': '2' is not a flag"),
        ("0.25,0", "0.25,", "line 4, column 'terminated': the cell is empty"),
        ("100,0", "100,maybe", "line 6, column 'terminated': 'maybe' is not a flag"),
        (",9,", ",,", "line 7, column 'episode': the cell is empty"),
        (",,,0,0\n", ",,,0,0\nTotal,10,278\n", "line 10, column 'time': 'Total' starts a row"),
        ("30.5", "3\0\0\0.5", "line 4: the control character '\\x00'"),
        ("action", "valve", "has no column 'action'"),
        ("door", "Heat", "'heat' and 'Heat' have the same name"),
        ("terminated", "done", "'done' looks like 'terminated'"),
        ("episode", "Episode ID", "'Episode ID' looks like 'episode'"),
    ],
)
def test_broken_files_name_the_place(old, new, message, oven, refusal):
    found = refusal(oven.replace(old, new))
    assert "log.csv" in found
    assert message in found


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("note", "line"), [("a", 7), ('"a\nb"', 8)])
def test_line_numbers_count_every_line(newline, note, line, refusal):
    text = f"Title\n\nx,action,reward,note\n1,0,1,{note}\n\n,,,\nbad,0,1,c\n2,0,1,d\n"
    assert f"line {line}, column 'x'" in refusal(text.replace("\n", newline), obs=["x"])


def test_a_quote_inside_a_cell_swallows_no_rows(read):
    log = read('x,action,reward,pipe\n1,0,1,5" a\n2,0,1,b\n3,0,1,6" c\n4,0,1,d\n', obs=["x"])
    assert log.obs.ravel().tolist() == [1, 2, 3]


def test_files_that_hold_no_log(oven, refusal):
    assert "has no rows" in refusal(b"")
    assert "has no rows" in refusal("x,action,reward\n")
    assert "no transitions" in refusal("x,action,reward\n1,0,1\n")
    assert "known format" in refusal(gzip.compress(oven.encode()))
    assert "line 3, column 'x': the header is repeated" in refusal("x,action,reward\n1,0,1\n" * 2)


@pytest.mark.parametrize("first", ["1", ' "1"'])
def test_a_missing_cell_does_not_shift_the_others(first, read, refusal):
    text = f"x,action,reward,step\n1,{first},1,0\n2,0,1,1\n3,0,1,2\n4,0,1,3\n5\n"
    assert len(read(text).action) == len(read(text.replace("1,1\n", "1,\n")).action) == 4
    assert "line 3: fewer cells" in refusal(text.replace("2,0,1,1", "0,1,1"))


def test_ambiguous_numbers_need_the_mark(read, refusal):
    for text in ("x;action;reward\n1.250;0;1\n2;0;1\n", "x;action;reward\n1.250;0;0,5\n2;0;1\n"):
        assert "line 2, column 'x': '1.250' is ambiguous" in refusal(text)
        assert read(text, decimal=",").obs.item() == 1250
    text = 'x,action,reward\n"1,250",0,1\n2,0,1\n'
    assert "data.decimal" in refusal(text)
    assert read(text, decimal=",").obs.item() == 1.25
    assert read(text, decimal=".").obs.item() == 1250


def test_one_clear_number_settles_the_mark(read):
    log = read("x;action;reward\n1,250;0,5;1\n1.234,5;1;1\n1 000;1;1\n")
    assert (log.obs[0, 0], *log.next_obs.ravel()) == (1.25, 1234.5, 1000)
    assert log.actions == [0.5, 1]


@pytest.mark.parametrize("label", ["°C", "µ", "\N{MINUS SIGN}", "→", "‰", "a\xa0b", "温度", "“a”"])
def test_utf8_is_never_taken_for_another_encoding(label, oven, read):
    assert label in read(oven.replace("low", label)).actions


def test_another_encoding_can_be_named(read, refusal):
    data = "čas,action,reward\n1,řeka,1\n2,řeka,1\n".encode("cp1250")
    assert "data.encoding" in read(data).report.notes[0]
    log = read(data, encoding="windows-1250")
    assert (log.obs_columns, log.actions, log.report.notes) == (["čas"], ["řeka"], [])
    assert "nor text in utf-8" in refusal(data, encoding="utf-8")
    assert "not an encoding" in refusal(data, encoding="klingon")
    marked = "x,action,reward\n1,0,1\n2,0,1\n".encode("utf-8-sig")
    assert read(marked, encoding="utf-8-sig").obs_columns == ["x"]
