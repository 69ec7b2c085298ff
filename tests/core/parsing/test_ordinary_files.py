"""Files as people have them: each is read, and a column in doubt stays text."""

import io
from datetime import date
from itertools import groupby

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import P
from pyarrow import feather, orc

import nbfileops
from nbfileops import FileOpsError
from tests.core.parsing.files import day, workbook
from tests.core.parsing.test_types import parquet

TABLE = {"id": [1, 2], "name": ["Zoë", "Bo"]}
SURE = {
    "another column shows the order": (
        "ordered,shipped\n25/01/2026,01/02/2026",
        {"ordered": [day(2026, 1, 25)], "shipped": [day(2026, 2, 1)]},
    ),
    "another column shows the point": (
        'city,pop,rate\nA,"1,352",5.3',
        {"city": ["A"], "pop": [1352], "rate": [5.3]},
    ),
    "another column shows the comma": ("n;sum\n1.500;19,99", {"n": [1500], "sum": [19.99]}),
    "a decimal comma in quotes": (
        'day,sum\n2018-03-01,"-2,56"',
        {"day": [day(2018, 3, 1)], "sum": [-2.56]},
    ),
    "a German bank": ("day;sum\n02.03.2018;-17,22", {"day": [day(2018, 3, 2)], "sum": [-17.22]}),
    "a last column without a name": (
        "Date,Text,Amount,\n2019-12-01,Shop,5.00,\n2019-12-02,Refund,2.00,CR\n2019-12-03,Bar,1.00,",
        {
            "Date": [day(2019, 12, n) for n in (1, 2, 3)],
            "Text": ["Shop", "Refund", "Bar"],
            "Amount": [5, 2, 1],
            "column_4": [None, "CR", None],
        },
    ),
    "a year beside a sure name": ("id,2023\n7,34", {"id": [7], "2023": [34]}),
    "labels before counted columns": ("index,0,1\na,1,2", {"index": ["a"], "0": [1], "1": [2]}),
    "spaces among semicolons": ("a;pop\nx;522 250", {"a": ["x"], "pop": [522250]}),
    "spaces beside prices": ("pop\tsum\n522 250\t19,99", {"pop": [522250], "sum": [19.99]}),
    "grouped by spaces": ("n\n1 234\n101 102\n7", {"n": [1234, 101102, 7]}),
    "prices in quotes": ('sum\n"19,99"\n"5,00"', {"sum": [19.99, 5]}),
    "pandas' own names": ("0,1,2\n0.5,1.5,2.5", {"0": [0.5], "1": [1.5], "2": [2.5]}),
    "Unicode text": ("id\tname\r\n1\tZoë\r\n2\tBo\r\n".encode("utf-16"), TABLE),
    "only NULL": ("n,x\n1,NULL\n2,NULL", {"n": [1, 2], "x": [None, None]}),
    "sixteen digits": ("gdp\n0.5\n1234567890123456", {"gdp": [0.5, 1234567890123456]}),
    "ticket codes": (
        "ticket\n113803\nPC 17599\n373450",
        {"ticket": ["113803", "PC 17599", "373450"]},
    ),
    "lists as columns": ({"a.json": '{"a":[1,2,3],"b":[4,5,6]}'}, {"a": [1, 2, 3], "b": [4, 5, 6]}),
    "lists as rows": ({"a.json": '[["name","pop"],["Ohio",11]]'}, {"name": ["Ohio"], "pop": [11]}),
}


def arrow_stream(file):
    with pa.ipc.new_stream(file, pa.table(TABLE).schema) as stream:
        stream.write_table(pa.table(TABLE))


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("kind", SURE)
def test_a_file_with_one_reading_needs_no_notice(folder, kind):
    files, expected = SURE[kind]
    assert folder.values(files, strict=True) == expected


@pytest.mark.parametrize(
    ("values", "option"),
    [
        (["8/20/17", "8/21/17"], "--date-format %m/%d/%y"),
        (["28-May-15"], "--date-format %d-%b-%y"),
        (["01/02/2026"], "--date-format %d/%m/%Y or --date-format %m/%d/%Y"),
        (["101,102", "101,102,103", "104"], "--decimal ."),
        (["101 102", "101 102 103", "104"], "--decimal ."),
        (["101 102", "103 104"], "--decimal ."),
        (["12345678901234567.89"], "--dtype v=decimal"),
        (["Namibia", "NA", "Peru"], "--na-values 'NA'"),
    ],
    ids=lambda each: each[0] if isinstance(each, list) else "",
)
def test_a_column_in_doubt_stays_text(folder, values, option):
    content = "v,n\n" + "".join(f'"{value}",1\n' for value in values)
    assert folder.values(content) == {"v": values, "n": [1] * len(values)}
    assert option in folder.doubt(content)
    assert folder.values(content, dtype="v=string", strict=True)["v"] == values


def test_what_may_be_a_list_settles_no_other_column(folder):
    content = 'id,pop,items\n1,"1,352","101,102,103"'
    assert folder.values(content)["pop"] == ["1,352"]
    assert "--decimal" in folder.doubt(content)


@pytest.mark.parametrize("code", ["10 11 102", "1.23.456"])
def test_only_commas_group_digits_in_twos(folder, code):
    assert folder.values(f'a;b\n{code};"12,34,567"') == {"a": [code], "b": [1234567]}


def test_a_column_of_only_na_is_missing_and_named(folder):
    content = '"name","x"\n"Ann",NA\n"Bo",NA'
    assert folder.values(content) == {"name": ["Ann", "Bo"], "x": [None, None]}
    assert "--na-values NA" in folder.doubt(content)
    assert folder.values(content, na_values="NA", strict=True)["x"] == [None, None]
    assert folder.values(content, dtype="x=string", strict=True)["x"] == ["NA", "NA"]


@pytest.mark.parametrize(
    "content",
    [
        *("country,2023\nPeru,34.4", "apples,2000\npears,15.5\nplums,350", "a,1950,2000\nb,15,350"),
        *("item,2022,2023\nRent,1950,2000", "Ann,1990,2000,2010\nBo,1985,1999,2003"),
    ],
    ids=range(5),
)
def test_years_that_may_be_amounts_are_a_header_with_a_notice(folder, content):
    header, *rows = content.split("\n")
    assert ",".join(folder.read(content).columns) == header
    assert "--no-header" in folder.doubt(content)
    assert len(folder.read(content, skip_rows=0, strict=True)) == len(rows)


def test_years_above_years_may_be_data(folder):
    assert "may be data" in folder.refusal("Ann,1999,2005\nBob,1987,1992\nCy,2001,2003")


@pytest.mark.parametrize(
    ("text", "encoding"), [("Цена, руб. ВЁ", "cp1251"), ("北京市朝阳区一", "gbk")]
)
def test_another_encoding_is_not_taken_for_damaged_utf8(folder, text, encoding):
    assert "cut short" not in folder.refusal({"a.log": f"{text}\n".encode(encoding)})


def test_saved_row_numbers_are_no_labels_that_repeat(folder):
    content = indexed(None).to_parquet(index=True)
    assert len(folder.read({"a.parquet": content, "b.parquet": content}, strict=True)) == 6


@pytest.mark.parametrize(
    "files",
    [
        "name,n\nMüller,1\nJosé,2\n".encode() + "Köln,3\n".encode("cp1252"),
        "name,n\nKöln,3\n".encode("cp1252") + "Müller,1\n".encode(),
        "name,n\nMüller,1\nJosé".encode()[:-1],
        {"a.log": "Müller\nJosé".encode()[:-1]},
        {"a.jsonl": '{"a":"Müller"}\n{"a":"José'.encode()[:-1]},
    ],
    ids=range(5),
)
def test_no_encoding_is_advised_for_damaged_utf8(folder, files):
    message = folder.refusal(files)
    assert "cut short or mix two encodings" in message
    assert "cp1252" not in message


def test_a_point_beside_decimal_commas_that_were_typed_into_a_sheet(folder):
    book = {"a.xlsx": workbook(["sum", "n", "rate"], ["19,99", "1.200", 0.5], ["5,25", 3, 1.234])}
    assert "'1.200' in row 2" in folder.doubt(book)
    assert folder.values(book, decimal=",") == {
        "sum": [19.99, 5.25],
        "n": [1200, 3],
        "rate": [0.5, 1.234],
    }


def test_no_century_is_guessed_in_silence(folder):
    content, form = "opened\n7/1/62", "%m/%d/%y"
    assert "--first-year" in folder.doubt(content, date_format=form)
    sure = folder.values(content, date_format=form, first_year=1930, strict=True)
    assert sure == {"opened": [day(1962, 7, 1)]}


def test_row_names_as_r_writes_them(folder):
    content = "a,b\nr1,1,2\nr2,3,4"
    assert folder.values(content) == {"column_1": ["r1", "r2"], "a": [1, 3], "b": [2, 4]}
    assert "row names" in folder.doubt(content)


def test_whole_numbers_below_pandas_own_names(folder):
    assert folder.values("0,1,2\n7,8,9") == {"0": [7], "1": [8], "2": [9]}
    assert "--no-header" in folder.doubt("0,1,2\n7,8,9")


def test_the_first_rows_of_a_long_list_of_lists(folder):
    lines = '["name","pop"]\n' + '["Ohio",11]\n' * 30_000
    assert folder.values({"a.jsonl": lines}, rows=2) == {"name": ["Ohio"] * 2, "pop": [11] * 2}


def test_parquet_whose_footer_counts_no_rows(folder):
    data = parquet(v=list(range(21)))
    # In the footer's Thrift: the field num_rows, 21, and then the list of one row group.
    assert data.count(b"\x16\x2a\x19\x1c") == 1
    data = data.replace(b"\x16\x2a\x19\x1c", b"\x16\x00\x19\x1c")
    assert pq.read_metadata(io.BytesIO(data)).num_rows == 0
    assert folder.values({"a.parquet": data}) == {"v": list(range(21))}


def test_parquet_comes_back_as_it_was_saved(folder):
    sizes = pd.Categorical(["S", "L", "M", "S"], ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "day": [date(2026, 1, n) for n in (1, 2, 3, 4)]})
    read = folder.read({"a.parquet": frame.iloc[[0, 1, 3]].to_parquet()}, strict=True)
    assert list(read.columns) == ["size", "day"]
    assert read["size"].cat.ordered
    assert list(read["size"].cat.categories) == ["S", "M", "L"]
    assert [(type(each), each.day) for each in read["day"]] == [(date, 1), (date, 2), (date, 4)]


def indexed(index):
    return pd.DataFrame({"v": [1.5, 2.5, 3.5]}, index)


@pytest.mark.parametrize("index", [[1001, 1007, 1042], [5, 5, 0], range(2021, 2024), range(3)])
@pytest.mark.parametrize("form", ["parquet", "feather"])
def test_an_unnamed_index_of_integers_is_kept(folder, form, index):
    write = pq.write_table if form == "parquet" else feather.write_feather
    files = {f"a.{form}": saved(lambda file: write(pa.table(indexed(index)), file))}
    pd.testing.assert_frame_equal(folder.read(files, strict=True), indexed(index))
    assert list(folder.read(files, rows=2).index) == list(index[:2])
    assert folder.values(files, name_column="file")["file"] == [*files] * 3
    assert folder.values(files, columns="index") == {"index": list(index)}
    assert folder.values(files, rename="index=id")["id"] == list(index)
    assert folder.values(files, fields=True)["name"] == ["v"]


def test_rows_that_pass_through_meet_those_of_a_saved_index(folder):
    listing = nbfileops.browse(folder.put({"a.parquet": indexed([7, 2, 9]).to_parquet()}))
    read = nbfileops.read(listing.assign(batch="x"), pass_through=True)
    assert read["batch"].to_dict() == {7: "x", 2: "x", 9: "x"}
    assert read["v"].tolist() == [1.5, 2.5, 3.5]


def test_the_levels_of_an_unnamed_index_are_columns(folder):
    frame = indexed(pd.MultiIndex.from_arrays([[2021, 2021, 2022], [*"aba"]]))
    values = folder.values({"a.parquet": frame.to_parquet()}, strict=True)
    assert list(values.values()) == [[1.5, 2.5, 3.5], [2021, 2021, 2022], [*"aba"]]


def test_the_indexes_of_several_files_are_joined_unless_labels_repeat(folder):
    files = {"a.parquet": indexed(None).to_parquet(), "b.parquet": indexed([4, 7, 8]).to_parquet()}
    assert list(folder.read(files, strict=True).index) == [0, 1, 2, 4, 7, 8]
    files["b.parquet"] = indexed([0, 7, 8]).to_parquet()
    assert list(folder.read(files).index) == list(range(6))
    assert "--rename index=label" in folder.doubt(files)
    assert folder.values(files, rename="index=label", strict=True)["label"] == [0, 1, 2, 0, 7, 8]
    assert list(folder.read(files, columns="v", strict=True)) == ["v"]


def test_json_from_a_filtered_frame(folder):
    content = pd.DataFrame({"a": [1, 2, 3]}).iloc[[0, 2]].to_json()
    assert folder.values({"a.json": content}, strict=True) == {"index": [0, 2], "a": [1, 3]}
    assert folder.values({"a.jsonl": content}) == {"a": [{"0": 1, "2": 3}]}
    assert folder.values({"a.json": '{"a":{"01234":1}}'}) == {"a": [{"01234": 1}]}


def ods(*rows):
    """Of each cell its attributes and what it shows. A sheet of notes comes first."""
    book = OpenDocumentSpreadsheet()
    header = [({"valuetype": "string"}, name) for name in "abc"]
    for name, lines in (("notes", [[number(5, "005")]]), ("data", [header, *rows])):
        book.spreadsheet.addElement(table := Table(name=name))
        for line, equal in groupby(lines):
            table.addElement(row := TableRow(numberrowsrepeated=len([*equal])))
            for attributes, shown in line:
                row.addElement(cell := TableCell(**attributes))
                if shown:
                    cell.addElement(P(text=shown))
    return {"a.ods": saved(book.write)}


def number(value, shown=None, **more):
    return {"valuetype": "float", "value": value, **more}, shown or str(value)


def test_an_ods_keeps_the_zeros_that_it_shows(folder):
    twice = [number(1234, "01234", numbercolumnsrepeated=2), number(1.5, "02")]
    files = ods(twice, twice, [number(98765), number(7, "00007"), number(3)])
    assert folder.values(files, sheet="data", strict=True) == {
        "a": ["01234", "01234", "98765"],
        "b": ["01234", "01234", "00007"],
        "c": [1.5, 1.5, 3],
    }


def test_a_formula_without_its_value_in_an_ods(folder):
    def files(cell):
        return ods([number(1, formula="of:=1"), number(2), cell])

    assert "formula in C2" in folder.refusal(files(({"formula": "of:=[.A2]"}, "")), sheet="data")
    empty = {"formula": 'of:=""', "valuetype": "string", "stringvalue": ""}
    assert folder.values(files((empty, "")), sheet="data") == {"a": [1], "b": [2], "c": [None]}


def test_merged_cells_are_named_in_ods_and_xls(folder):
    top = [number(1), number(2), number(3, numberrowsspanned=2)]
    assert "such as C2:C3" in folder.doubt(ods(top, [number(4), number(5)]), sheet="data")
    sheet = (book := xlwt.Workbook()).add_sheet("one")
    sheet.write(0, 0, "n"), sheet.write(1, 0, 1), sheet.write(2, 0, 2), sheet.write(0, 1, "g")
    sheet.write_merge(1, 2, 1, 1, "x")
    assert "such as B2:B3" in folder.doubt({"a.xls": saved(book.save)})


def test_a_failure_names_its_real_cause(folder):
    far = pa.array([[10**15]], pa.list_(pa.timestamp("ms")))
    assert "outside the years 1 to 9999" in folder.refusal({"a.parquet": parquet(t=far)})
    assert "it is empty" in folder.refusal({"a.xlsx": b""})


@pytest.mark.parametrize("count", [3, 60_000])
def test_the_fields_of_parquet(folder, count):
    amounts = pa.array(range(count), pa.int32()).cast(pa.decimal128(12, 2))
    fields = folder.values({"a.parquet": parquet(sum=amounts, ids=[[1]] * count)}, fields=True)
    assert fields["type"] == ["decimal128(12, 2)", "list<element: int64>"]
    assert nbfileops.last_result()["rows"].tolist() == [count]


def xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("one")
    for column, (name, values) in enumerate(TABLE.items()):
        for row, value in enumerate([name, *values]):
            sheet.write(row, column, value)
    return saved(book.save)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("20260131_000000_00001_abcde_0f1e", lambda: parquet(**TABLE)),
        ("a.xls", xls),
        (
            "a.ods",
            lambda: saved(lambda f: pd.DataFrame(TABLE).to_excel(f, index=False, engine="odf")),
        ),
        ("a.orc", lambda: saved(lambda file: orc.write_table(pa.table(TABLE), file))),
        ("a.feather", lambda: saved(lambda file: feather.write_feather(pa.table(TABLE), file))),
        ("a.arrow", lambda: saved(arrow_stream)),
        ("a.csv", lambda: "id,name\r\n1,Zoë\r\n2,Bo\r\n\x1a".encode()),
    ],
    ids=["athena", "xls", "ods", "orc", "feather", "arrow stream", "end-of-file mark"],
)
def test_further_formats(folder, name, make):
    files = {name: make()}
    assert folder.values(files, strict=True) == TABLE
    assert folder.values(files, columns="name", rows=1) == {"name": ["Zoë"]}


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        (nbfileops.read, {"dtype": "a=foo"}, "of string, int"),
        (nbfileops.browse, {"filter": "[a"}, "[a"),
        (nbfileops.poll, {"events": "delete", "timeout": 1}, "delete"),
    ],
    ids=["dtype", "filter", "events"],
)
def test_a_bad_value_of_a_repeatable_option_is_named(tmp_path, command, options, cause):
    for given in (options, {k: [v] if isinstance(v, str) else v for k, v in options.items()}):
        with pytest.raises(FileOpsError) as raised:
            command(tmp_path, **given)
        assert cause in raised.value.message
        assert "not a list" not in raised.value.message
