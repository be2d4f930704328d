"""Each file variant loads as the same cohort as the clean file, or raises an error that names the cause."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from risksets.data import periods
from risksets.data.loading import load_study
from risksets.data.readers import blocks, dates, values
from risksets.data.readers.text_table import read_table
from risksets.errors import InputError

STUDY = """
id = "case_id"
date = "intake_date"
outcome = "outcome"
classes = ["Violent", "NA", "None"]
predictors = ["age", "fine", "band", "employed"]
"""


@pytest.fixture
def cases():
    rng = np.random.default_rng(0)
    row_count = 120
    return pd.DataFrame(
        {
            "case_id": [f"{row:05d}" for row in range(row_count)],
            "intake_date": pd.date_range("2020-01-01", periods=row_count, freq="3D", unit="us"),
            "age": rng.integers(18, 70, row_count),
            "fine": rng.integers(100, 300_000, row_count) / 4,
            "band": rng.choice(["18-24", "Café", "None"], row_count),
            "employed": rng.choice(["No", "Yes"], row_count),
            "outcome": rng.choice(["Violent", "NA", "None"], row_count),
        }
    )


def format_csv(cases, **options):
    return cases.to_csv(index=False, lineterminator="\n", **options)


def replace_first_cell(cases, name, transform):
    return cases.assign(**{name: [transform(cases[name][0]), *cases[name][1:]]})


def format_fines(cases, thousands_separator, decimal_mark):
    return cases.assign(
        fine=[f"{fine:,}".translate({44: thousands_separator, 46: decimal_mark}) for fine in cases["fine"]]
    )


CSV_VARIANTS = {
    "clean": format_csv,
    "byte-order mark and CRLF": lambda cases: "\ufeff" + format_csv(cases).replace("\n", "\r\n"),
    "semicolons and decimal commas": lambda cases: format_csv(cases, sep=";", decimal=","),
    "tabs": lambda cases: format_csv(cases, sep="\t"),
    "titles": lambda cases: '"Intakes, all\noffices",,\nExported;today\n\n' + format_csv(cases),
    "sep line": lambda cases: "sep=;\n" + format_csv(cases, sep=";"),
    "empty rows": lambda cases: format_csv(cases).replace("\n00050", "\n\n  \n,,,,,,\n,,\n00050") + "\n\n",
    "spaces": lambda cases: format_csv(cases).replace(",", " , "),
    "headers as words": lambda cases: format_csv(cases.rename(columns=lambda name: name.replace("_", " ").upper())),
    "columns reversed": lambda cases: format_csv(cases.iloc[:, ::-1]),
    "a column twice": lambda cases: format_csv(cases[[*cases, "age"]]),
    "notes over two lines": lambda cases: format_csv(cases.assign(notes="first, a\nsecond, b")),
    "a note with many commas": lambda cases: format_csv(
        cases.assign(notes="a, b, c, d, e, f, g, h, i\nand, a, b, c, d, e, f, g")
    ),
    "a very long note": lambda cases: format_csv(
        replace_first_cell(cases.assign(notes="x"), "notes", lambda _: "word " * 300_000)
    ),
    "dollars": lambda cases: format_csv(cases.assign(fine=[f"${fine:,.2f}" for fine in cases["fine"]])),
    "euros": lambda cases: format_csv(cases.assign(fine=format_fines(cases, ".", ",")["fine"] + " €"), sep=";"),
    "per cent": lambda cases: format_csv(cases.assign(age=[f"{age}%" for age in cases["age"]])),
    **{
        template: lambda cases, template=template: format_csv(
            cases.replace({"age": {cases["age"].max(): template.format(cases["age"].max())}})
        )
        for template in ["{}+", "{} or more", ">= {}"]
    },
    "labels in capitals": lambda cases: format_csv(cases.assign(outcome=cases["outcome"].str.upper())),
    "one category in capitals": lambda cases: format_csv(
        replace_first_cell(cases, "band", lambda band: f"{band.upper()}.")
    ),
    "separate accents": lambda cases: format_csv(cases).replace("é", "e\u0301"),
    "true and false": lambda cases: format_csv(cases.assign(employed=cases["employed"] == "Yes")),
    "thousands commas": lambda cases: format_csv(format_fines(cases, ",", ".")),
    "thousands points": lambda cases: format_csv(format_fines(cases, ".", ","), sep=";"),
    "thousands spaces": lambda cases: format_csv(format_fines(cases, "\u202f", ","), sep=";"),
    **{
        date_format: lambda cases, date_format=date_format: format_csv(cases, date_format=date_format)
        for date_format in [
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%Y%m%d",
            "%d-%b-%y",
            "%B %d, %Y",
            "%d%b%Y:10:30:00",
            "%d%b%y",
        ]
    },
    "times": lambda cases: format_csv(cases, date_format="%Y-%m-%dT23:30:00-05:00"),
    "times on a 12-hour clock": lambda cases: format_csv(cases, date_format="%m/%d/%Y 1:05 PM"),
}


def load_cases(path, settings=""):
    study_path = path.with_name("study.toml")
    study_path.write_text(f'data = "{path.name}"\n{settings}{STUDY}')
    return load_study(study_path, 0).cases


def write_csv(tmp_path, content):
    path = tmp_path / "cases.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_loads_same_cases(tmp_path, cases, variant):
    pd.testing.assert_frame_equal(load_cases(write_csv(tmp_path, CSV_VARIANTS[variant](cases))), cases, check_like=True)


def test_workbook_with_extra_sheets_title_offset_and_zero_padded_ids(tmp_path, cases):
    with pd.ExcelWriter(path := tmp_path / "cases.XLSX", engine="openpyxl") as workbook:
        pd.DataFrame({"About these figures": ["none"]}).to_excel(workbook, sheet_name="Notes")
        workbook.book.create_sheet("Empty")
        cases.astype({"case_id": int}).to_excel(workbook, sheet_name="Cases", index=False, startrow=3, startcol=1)
        workbook.sheets["Cases"]["B2"] = "Intakes"
        for cell in workbook.sheets["Cases"]["B"]:
            cell.number_format = "00000"
    pd.testing.assert_frame_equal(load_cases(path), cases, check_like=True)
    assert read_table(path, ["age"]).rows[0] == 5


def test_parquet_with_native_types(tmp_path, cases):
    typed = cases.assign(employed=cases["employed"] == "Yes", intake_date=cases["intake_date"].dt.tz_localize("UTC"))
    typed = typed.astype({"band": "category", "age": "float32"}).assign(nested=[[1]] * len(cases))
    typed.set_axis(cases.index**2).to_parquet(path := tmp_path / "cases.parquet")
    pd.testing.assert_frame_equal(load_cases(path), cases, check_like=True)
    pd.DataFrame({"id": [12345678901.0, 1.5, None], "x": 1}).to_parquet(path)
    assert read_table(path)["id"].tolist() == ["12345678901", "1.5", ""]


def test_unused_column_may_have_any_encoding(tmp_path, cases):
    content = format_csv(cases.assign(name="@")).encode().replace(b"@", b"\xe9")
    pd.testing.assert_frame_equal(load_cases(write_csv(tmp_path, content)), cases, check_like=True)


@pytest.mark.parametrize(
    ("build_content", "message"),
    [
        (lambda cases: "", "is empty"),
        (lambda cases: format_csv(cases[:0]), "no rows"),
        (lambda cases: format_csv(cases).encode("utf-16"), "CSV UTF-8"),
        (lambda cases: format_csv(cases).encode("cp1252"), "'band' is not UTF-8"),
        (
            lambda cases: format_csv(cases.rename(columns={"employed": "employd"})),
            "no column 'employed'. Is it 'employd'",
        ),
        (lambda cases: format_csv(cases.assign(AGE=1)), "differing columns named 'age'"),
        (lambda cases: format_csv(cases) + "Total,,5000,,,,\n", "Row 122 .* totals row"),
        (lambda cases: format_csv(cases)[:-20], "Row 121 .* fields"),
        (
            lambda cases: format_csv(cases).replace("\n00003", '\n"00003').replace("\n00006", '\n00006"'),
            "Row 5 .* quotation",
        ),
        (lambda cases: format_csv(cases.assign(note="@")).replace("@", '"x', 1), "Row 2 .* quotation"),
        (lambda cases: format_csv(replace_first_cell(cases, "age", lambda _: "thirty")), "'age' has 'thirty' in row 2"),
        (lambda cases: format_csv(cases.assign(age=["none"] * 90 + list(range(30)))), "'age' has 'none'"),
        (
            lambda cases: format_csv(replace_first_cell(cases, "age", lambda age: f"{age}%")),
            "'age' writes its numbers in different",
        ),
        (
            lambda cases: format_csv(replace_first_cell(cases, "age", lambda _: "30+")),
            r"'30\+' in row 2, but also larger",
        ),
        (
            lambda cases: (format_csv(cases.assign(band="a")) + "Préparé ici\n").encode("cp1252"),
            "Row 122 .* has 1 fields",
        ),
        (
            lambda cases: format_csv(replace_first_cell(cases, "outcome", lambda _: "Pending")),
            "'Pending' in row 2.* not one of",
        ),
        (
            lambda cases: format_csv(replace_first_cell(cases, "intake_date", lambda _: "2020-02-30")),
            "'2020-02-30' in row 2",
        ),
        (lambda cases: format_csv(cases.assign(intake_date=43831)), "day numbers"),
        (lambda cases: format_csv(cases.assign(intake_date="01/02/2020")), "date_order"),
        (lambda cases: format_csv(cases, date_format="%y-%m-%d"), "date_order"),
        (lambda cases: format_csv(cases.assign(fine="1,234"), sep=";"), "'1,234' in row 2.* decimal"),
    ],
)
def test_invalid_csv_error_names_cause(tmp_path, cases, build_content, message):
    with pytest.raises(InputError, match=message):
        load_cases(write_csv(tmp_path, build_content(cases)))


@pytest.mark.parametrize("name", ["cases.xlsx", "cases.parquet"])
def test_truncated_binary_file_is_rejected(tmp_path, cases, name):
    (cases.to_excel if name.endswith("xlsx") else cases.to_parquet)(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=f"Cannot read {name}"):
        load_cases(path)


def test_cases_on_two_sheets_are_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    for sheet in (workbook.active, workbook.create_sheet()):
        sheet.append(["age"])
        sheet.append([30])
    workbook.save(tmp_path / "two.xlsx")
    with pytest.raises(InputError, match="all hold cases"):
        read_table(tmp_path / "two.xlsx", ["age"])


def test_decimal_and_date_order_resolve_ambiguity(tmp_path, cases):
    path = write_csv(tmp_path, format_csv(cases.assign(intake_date="01/02/2020", fine="1,234"), sep=";"))
    for decimal, date_order, fine, month in [(",", "dmy", 1.234, 2), (".", "mdy", 1234, 1)]:
        first_case = load_cases(path, f'decimal = "{decimal}"\ndate_order = "{date_order}"').loc[0]
        assert (first_case["fine"], first_case["intake_date"].month) == (fine, month)


@pytest.mark.parametrize(
    ("content", "expected"),
    [("x;y\n1.234;2,5", 1234), ("x;y\n1.234;2.5", 1.234), ("x;y\n1,234;1\n2,5;1", 1.234), ('x,y\n"1,234",1', 1234)],
)
def test_decimal_mark_is_inferred_from_other_numbers(tmp_path, content, expected):
    assert values.read_numbers(read_table(write_csv(tmp_path, content)), "x", ["x", "y"], None).iloc[0] == expected


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=10),
    st.integers(0, 5),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
)
def test_numbers_parse_correctly_or_raise(tmp_path_factory, numbers, digits, separators):
    lines = [f"{number:,.{digits}f}".translate({44: separators[0], 46: separators[1]}) + ";a" for number in numbers]
    table = read_table(write_csv(tmp_path_factory.getbasetemp(), "\n".join(["x;y", *lines])), ["x", "y"])
    expected = [float(f"{number:.{digits}f}") for number in numbers]
    assert values.read_numbers(table, "x", ["x"], separators[1]).tolist() == expected
    try:
        assert values.read_numbers(table, "x", ["x"], None).tolist() == expected
    except InputError as error:
        assert "decimal" in str(error)


@given(
    st.lists(st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%Y/%m/%d", "%d %b %Y"]),
)
def test_dates_parse_correctly_or_raise(days, date_format):
    try:
        assert dates.read_dates(pd.Series([day.strftime(date_format) for day in days]), None).dt.date.tolist() == days
    except InputError as error:
        assert "date_order" in str(error)


def test_row_numbers_are_preserved_across_blocks_and_empty_lines(tmp_path):
    lines = ["title", "row,text", *(" " if row % 9_999 == 0 else f"{row},{'x' * 40}" for row in range(3, 60_000))]
    table = read_table(write_csv(tmp_path, "\n".join(lines)), ["row"])
    assert table["row"].astype(int).tolist() == table.rows.tolist() == [n for n in range(3, 60_000) if n % 9_999]


def test_row_with_only_unused_cells_is_retained(tmp_path):
    assert read_table(write_csv(tmp_path, "age,name\n30,a\n,b\n,\n40,c\n"), ["age"])["age"].tolist() == ["30", "", "40"]


def test_row_limit_is_enforced(tmp_path, cases, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_ROWS", len(cases) - 1)
    with pytest.raises(InputError, match="more than 119 rows"):
        load_cases(write_csv(tmp_path, format_csv(cases)))


@pytest.mark.parametrize(
    ("date_strings", "last_day", "span"),
    [
        (["2018", "2020"], "2020-12-31", "2018 to 2020"),
        (["2018-01", "2020-02"], "2020-02-29", "January 2018 to February 2020"),
        (["Feb 2020"], "2020-02-29", "February 2020"),
    ],
)
def test_years_and_months_parse_as_last_day_and_format_at_their_resolution(date_strings, last_day, span):
    parsed = dates.read_dates(pd.Series(date_strings), None)
    assert (parsed.max(), periods.format_span(parsed, periods.infer_unit(parsed))) == (pd.Timestamp(last_day), span)


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_statistical_file_applies_value_labels(tmp_path, cases, suffix):
    codes, bands = pd.factorize(cases["band"])
    coded = cases.assign(band=codes, intake_date=cases["intake_date"].dt.date)
    write_file = getattr(pyreadstat, f"write_{suffix}")
    write_file(coded, path := tmp_path / f"cases.{suffix}", variable_value_labels={"band": dict(enumerate(bands))})
    pd.testing.assert_frame_equal(load_cases(path), cases, check_like=True)


def test_sas_transport_file_loads_same_cases(tmp_path, cases):
    pyreadstat.write_xport(cases.assign(intake_date=cases["intake_date"].dt.date), path := tmp_path / "cases.xpt")
    pd.testing.assert_frame_equal(load_cases(path), cases, check_like=True)


@pytest.mark.parametrize("name", ["cases.xls", "cases.dta", "cases.sav", "cases.sas7bdat"])
def test_csv_with_binary_suffix_is_rejected(tmp_path, cases, name):
    (tmp_path / name).write_text(format_csv(cases))
    with pytest.raises(InputError, match=r"not a workbook, despite its name|another kind of file"):
        load_cases(tmp_path / name)


@pytest.mark.parametrize(
    ("cell", "value", "number_format"),
    [("I3", 5550100123, "[h]:mm"), ("I3", 5550100123, "[h]:mm:ss"), ("I3", 5550100123, "yyyy-mm-dd")]
    + [(distant_cell, " ", "General") for distant_cell in ("A1048576", "XFD1048576")],
)
def test_workbook_with_extreme_unused_cell_and_unnamed_style_loads(tmp_path, cases, cell, value, number_format):
    with pd.ExcelWriter(tmp_path / "named.xlsx", engine="openpyxl") as workbook:
        cases.astype({"case_id": int}).to_excel(workbook, index=False)
        sheet = workbook.sheets["Sheet1"]
        for id_cell in sheet["A"]:
            id_cell.number_format = "00000"
        sheet[cell] = value
        sheet[cell].number_format = number_format
    path = tmp_path / "cases.xlsx"
    with zipfile.ZipFile(tmp_path / "named.xlsx") as source, zipfile.ZipFile(path, "w") as target:
        for part in source.namelist():
            target.writestr(part, source.read(part).replace(b'name="Normal" ', b""))
    pd.testing.assert_frame_equal(load_cases(path), cases, check_like=True)


def test_out_of_range_date_in_unused_parquet_column_is_ignored(tmp_path, cases):
    end = pyarrow.array([datetime.datetime(9999, 12, 31, 23)] * len(cases), pyarrow.timestamp("ms", "Asia/Tokyo"))
    pyarrow.parquet.write_table(pyarrow.table(cases).append_column("end", end), path := tmp_path / "cases.parquet")
    pd.testing.assert_frame_equal(load_cases(path), cases, check_like=True)
