"""A file with declared types is read as the values that its program displays."""

import datetime
import re
import tempfile
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import risksets
from risksets.agency.fitting import build_model
from risksets.agency.model import save_model
from risksets.agency.study_template import format_study_template
from risksets.data.loading import load_study
from risksets.data.readers.cell_text import round_significant
from risksets.data.readers.derived import derive_column
from risksets.data.readers.display_formats import apply_display_format
from risksets.data.readers.text_table import read_table
from risksets.data.readers.values import read_labels
from risksets.errors import InputError
from risksets.paths import PACKAGE

WORKBOOK_DIRECTORY = Path(__file__).parent / "workbooks"
EXAMPLE_DIRECTORY = PACKAGE / "example"


@pytest.fixture
def intakes():
    return pd.read_csv(EXAMPLE_DIRECTORY / "intakes.csv", dtype={"case_id": str})


def load_cohort(path, settings="", removed=()):
    lines = [
        line for line in (EXAMPLE_DIRECTORY / "study.toml").read_text().splitlines() if not line.startswith(removed)
    ]
    (study_path := path.with_name("study.toml")).write_text(
        "\n".join([settings, *lines]).replace("intakes.csv", path.name)
    )
    return load_study(study_path, 0)


def read_columns(path, *names):
    table = read_table(path, names)
    return {name: table[name].tolist() for name in table.columns}


@pytest.fixture(scope="module", params=["forest", "additive"])
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "study.toml"
    intakes = (EXAMPLE_DIRECTORY / "intakes.csv").read_text()
    study = f'model = "{request.param}"\n' + (EXAMPLE_DIRECTORY / "study.toml").read_text()
    for file, text in [(path.with_name("intakes.csv"), intakes), (path, study)]:
        # The portable SPSS format allows names of 8 characters.
        file.write_text(text.replace("violent_priors", "violent").replace("years_since_arrest", "years"))
    save_model(build_model(load_study(path, 0), 40, 0)[0], path.with_name("m"))
    return risksets.load_model(path.with_name("m"))


def write_ods(cases, path):
    def format_cell(value):
        attributes = (
            'office:value-type="string"'
            if isinstance(value, str)
            else f'office:value-type="float" office:value="{value}"'
        )
        return f"<table:table-cell {attributes}><text:p>{value}</text:p></table:table-cell>"

    rows = [
        f"<table:table-row>{''.join(map(format_cell, row))}</table:table-row>" for row in [cases, *cases.to_numpy()]
    ]
    with zipfile.ZipFile(WORKBOOK_DIRECTORY / "displayed.ods") as template, zipfile.ZipFile(path, "w") as target:
        for part in template.namelist():
            target.writestr(
                part,
                re.sub(
                    b"<table:table-row.*</table:table-row>",
                    "".join(rows).encode(),
                    template.read(part),
                    flags=re.DOTALL,
                ),
            )


def to_decimals(cases):
    numbers = cases.select_dtypes("number")
    return cases.assign(**{name: [Decimal(f"{value:.10f}") for value in numbers[name]] for name in numbers})


def to_float32(cases):
    return cases.astype(dict.fromkeys(cases.select_dtypes("number"), "float32"))


def add_rounding_error(cases):
    return cases.assign(**{name: column * (1 + 2**-52) for name, column in cases.select_dtypes("number").items()})


WRITERS = {
    "semicolons.csv": lambda cases, path: cases.to_csv(path, sep=";", decimal=",", index=False),
    "rounding.csv": lambda cases, path: add_rounding_error(cases).to_csv(path, index=False),
    "plain.xlsx": lambda cases, path: add_rounding_error(cases).to_excel(path, index=False),
    "plain.ods": write_ods,
    "single.parquet": lambda cases, path: to_float32(cases).set_index("case_id").to_parquet(path),
    "decimal.parquet": lambda cases, path: to_decimals(cases).to_parquet(path),
    "single.dta": lambda cases, path: to_float32(cases).to_stata(path, write_index=False),
    "double.dta": pyreadstat.write_dta,
    "padded.sav": lambda cases, path: pyreadstat.write_sav(
        cases.astype({"case_id": float}), path, variable_format={"case_id": "N6"}
    ),
    "labelled.zsav": lambda cases, path: pyreadstat.write_sav(
        cases.assign(sex=cases["sex"].map({"Male": 1, "Female": 2})),
        path,
        compress=True,
        variable_value_labels={"priors": {0: "None"}, "sex": {1: "Male", 2: "Female"}},
    ),
    "plain.por": pyreadstat.write_por,
    "plain.xpt": pyreadstat.write_xport,
}
RECORDS = st.fixed_dictionaries(
    {
        "case_id": st.integers(0, 999_999).map("{:06d}".format),
        "age": st.integers(18, 70),
        "sex": st.sampled_from(["Male", "Female"]),
        "priors": st.sampled_from([0, 1, 7, 60]),
        "violent": st.integers(0, 9),
        "years": st.integers(0, 400).map(lambda step: step / 20),  # Split thresholds fall on such values.
        "offence": st.sampled_from(["Drugs", "Theft", "Arson"]),
        "employed": st.sampled_from(["Yes", "No", "Yes", ""]),
    }
)


@settings(max_examples=12)
@given(st.lists(RECORDS, min_size=1, max_size=25))
def test_forecasts_are_identical_across_file_formats(model, records):
    cases = pd.DataFrame(records)
    with tempfile.TemporaryDirectory() as directory:
        cases.to_csv(reference := Path(directory, "reference.csv"), index=False)
        expected = model.forecast(reference)
        for name, write_file in WRITERS.items():
            write_file(cases, path := Path(directory, name))
            pd.testing.assert_frame_equal(model.forecast(path), expected, check_exact=True, obj=name)
    for frame in (to_float32(cases), to_float32(cases).astype("category"), to_decimals(cases)):
        pd.testing.assert_frame_equal(model.forecast(frame), expected, check_exact=True)


@given(st.integers(-(10**15) + 1, 10**15 - 1), st.integers(0, 8))
def test_round_significant_removes_only_rounding_error(digits, decimals):
    number = float(Decimal(digits).scaleb(-decimals))
    assert round_significant(np.array([number, number * (1 + 2**-52)])).tolist() == [number, number]


DAYS_SINCE_1960 = (datetime.date(2018, 2, 10) - datetime.date(1960, 1, 1)).days
SPSS_SECONDS = (datetime.date(2018, 2, 10) - datetime.date(1582, 10, 14)).days * 86_400


@pytest.mark.parametrize(
    ("suffix", "display_format", "stored", "expected"),
    [
        ("dta", "%tdNN/DD/CCYY", DAYS_SINCE_1960, "2018-02-10"),
        ("dta", "%tcCCYY.NN.DD_HH:MM", DAYS_SINCE_1960 * 86_400_000 + 60_000, "2018-02-10T00:01:00"),
        ("dta", "%tm", 58 * 12 + 1, "2018-02"),
        ("dta", "%tq", 58 * 4 + 1, "2018-06"),
        ("dta", "%th", -1, "1959-12"),
        ("dta", "%tw", 58 * 52, "2018-01-07"),
        ("dta", "%tw", 59 * 52 - 1, "2018-12-31"),
        ("dta", "%06.0f", 42, "000042"),
        ("sav", "ADATE10", SPSS_SECONDS, "2018-02-10"),
        ("sav", "MOYR8", SPSS_SECONDS, "2018-02"),
        ("sav", "QYR8", SPSS_SECONDS, "2018-03"),
        ("sav", "PCT6.1", 54.5, "54.5%"),
        ("por", "F8.2", 2.3, "2.3"),
        ("xpt", "MONYY7.", DAYS_SINCE_1960, "2018-02"),
        ("xpt", "WORDDATE18.", DAYS_SINCE_1960, "2018-02-10"),
        ("xpt", "YYMMDD10.", DAYS_SINCE_1960, "2018-02-10"),
        ("xpt", "E8601DN10.", DAYS_SINCE_1960 * 86_400, "2018-02-10"),
        ("xpt", "PERCENT8.1", 0.07, "7%"),
        ("xpt", "Z6.", 42, "000042"),
    ],
)
def test_display_format_is_applied(tmp_path, suffix, display_format, stored, expected):
    write_file = getattr(pyreadstat, "write_xport" if suffix == "xpt" else f"write_{suffix}")
    frame = pd.DataFrame({"x": [np.nan, stored], "other": "a"})
    write_file(frame, path := tmp_path / f"cases.{suffix}", variable_format={"x": display_format})
    assert read_columns(path, "x") == {"x": ["", expected]}


def test_stata_periods_agree_with_pandas(tmp_path):
    days = pd.date_range("1955-01-01", "2030-01-01", freq="37D")
    pd.DataFrame({"x": days}).to_stata(tmp_path / "q.dta", convert_dates={"x": "tq"}, write_index=False)
    assert read_columns(tmp_path / "q.dta")["x"] == days.to_period("Q").asfreq("M").strftime("%Y-%m").tolist()
    assert apply_display_format(np.array([1e300]), "%td", "Stata").null_count == 0


def test_follow_up_check_detects_formatted_date_column(tmp_path, intakes):
    days = (pd.to_datetime(intakes["intake_date"]) - pd.Timestamp("1960-01-01")).dt.days
    path = tmp_path / "cases.dta"
    pyreadstat.write_dta(intakes.assign(intake_date=days), path, variable_format={"intake_date": "%tdNN/DD/CCYY"})
    with pytest.raises(InputError, match="Add date = 'intake_date'"):
        load_cohort(path, removed=("date", "follow_up_days", "data_end"))


@pytest.mark.parametrize("labels", [{0: "None"}, {0: "None", 50: "Very many"}])
def test_partly_labelled_number_is_numeric(tmp_path, intakes, labels):
    pyreadstat.write_sav(intakes, path := tmp_path / "cases.sav", variable_value_labels={"priors": labels})
    assert load_cohort(path).cases["priors"].equals(load_study(EXAMPLE_DIRECTORY / "study.toml", 0).cases["priors"])


@pytest.mark.parametrize("code", ["8", '"refused"'])
def test_missing_setting_matches_code_or_label(tmp_path, intakes, code):
    rating = np.where(intakes.index % 20 == 0, 8, intakes.index % 5 + 1)
    path = tmp_path / "cases.sav"
    labels = {"priors": {1: "Least", 5: "Most", 8: "Refused"}}
    pyreadstat.write_sav(intakes.assign(priors=rating), path, variable_value_labels=labels)
    with pytest.raises(InputError, match=r"'Refused' in row 1 .* under missing"):
        load_cohort(path)
    assert set(load_cohort(path, f"missing.priors = [{code}]").cases["priors"].dropna()) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("suffix", ["dta", "sav", "parquet"])
def test_unused_columns_are_not_decoded_but_count_as_row_content(tmp_path, suffix):
    frame = pd.DataFrame({"word": ["é", "", "", "b"], "name": ["QZQZ", "x", "", "y"], "far": [9e6, None, None, 1]})
    path = tmp_path / f"cases.{suffix}"
    if suffix == "parquet":
        frame.to_parquet(path, compression=None)
    else:
        date_format = {"far": "%td" if suffix == "dta" else "DATE11"}
        getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_format=date_format)
    path.write_bytes(path.read_bytes().replace(b"QZQZ", b"Q\xe9QZ"))
    assert read_columns(path, "word") == {"word": ["é", "", "b"]}
    with pytest.raises(InputError, match=r"Column 'name' .* encoding"):
        read_columns(path, "word", "name")
    assert '"name": unreadable' in format_study_template(path)


def test_parquet_views_periods_indexes_and_directories(tmp_path):
    path = tmp_path / "cases.parquet"
    pq.write_table(pa.table({"x": pa.array(["a", None], pa.string_view()), "y": [1, 2]}), path)
    assert read_columns(path, "x") == {"x": ["a", ""]}
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2020-02", None], freq="M"), "office": ["007", "008"]})
    frame.set_axis(pd.RangeIndex(5, 7, name="id")).to_parquet(path)
    assert read_columns(path, "id", "month") == {"id": ["5", "6"], "month": ["2020-02", ""]}
    frame.assign(month=[1, 2]).to_parquet(tmp_path / "parts", partition_cols=["office"])
    assert read_columns(tmp_path / "parts") == {"month": ["1", "2"], "office": ["007", "008"]}
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="no Parquet files"):
        read_table(tmp_path / "empty")


@pytest.mark.parametrize("suffix", ["xlsx", "ods", "xls"])
def test_workbooks_saved_by_libreoffice(suffix):
    columns = read_columns(WORKBOOK_DIRECTORY / f"displayed.{suffix}", "id", "office", "share", "result")
    assert columns["office"] == ["North", "North", "South"]
    assert columns["result"] == ["2", "#DIV/0!", ""]
    if suffix != "xls":  # Calamine does not report the number formats of a binary workbook.
        assert (columns["id"], columns["share"]) == (["00007", "00008", "00009"], ["7%", "54.5%", "0.5"])


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("rearrest", "#REF!", "'rearrest' has '#REF!' in row 7.* spreadsheet error"),
        ("offence", "#DIV/0!", "'offence' has '#DIV/0!' in row 7"),
        ("priors", "=1+1", "'priors' has .* in row 7.* formula with no stored result"),
    ],
)
def test_error_cell_or_uncalculated_formula_is_rejected(tmp_path, intakes, column, value, message):
    intakes[column] = intakes[column].astype(object).mask(intakes.index == 5, value)
    intakes.head(300).to_excel(path := tmp_path / "cases.xlsx", index=False)
    with pytest.raises(InputError, match=message):
        load_cohort(path)


@pytest.mark.parametrize("distant_cell", ["H9", "XFD1048576"])
def test_workbook_with_merged_header_merged_cells_and_empty_fill(tmp_path, distant_cell):
    sheet = openpyxl.Workbook().active
    for row in [[], [None, "id", "History", None], [None, None, "a", "b"], [], [None, 1, "x", 0.5], [None, 2, None, 1]]:
        sheet.append(row)
    for cells in ("B2:B3", "C2:D2", "C5:C6"):
        sheet.merge_cells(cells)
    sheet["D5"].number_format = "0%"
    sheet[distant_cell] = " "
    sheet.parent.save(tmp_path / "plain.xlsx")
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as source, zipfile.ZipFile(tmp_path / "cases.xlsx", "w") as target:
        for part in source.namelist():
            target.writestr(part, source.read(part).replace(b"</fills>", b"<fill/></fills>"))
    assert read_columns(tmp_path / "cases.xlsx", "id", "a", "b") == {
        "id": ["1", "2"],
        "a": ["x", "x"],
        "b": ["50%", "1"],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,a,b\n1,2,3\nTotal,2,\nSource: case system,,\n", "Row 3 .* totals row"),
        ("id,a,b\n1,2,3\nTotal (n=1),2,3\n", "Row 3 .* totals row"),
        ("id,a,b\n1,2,3\n(1 rows),,\n", "Row 3 .* footnote"),
        ("id,a,b\nSubtotal,2,3\n" + "1,2,3\n" * 20, "Row 2 .* subtotal"),
        ("id,a,b\n1,2,3\n\nSource: case system,,\n", "Row 4 .* footnote"),
        ("id    age  sex\n001   30   M\n002   41   F\n", "fixed-width"),
        ("id   name        age\n001  Aaa, Bbb    30\n002  Ccc, Ddd    41\n", "fixed-width"),
    ],
)
def test_summary_rows_footnotes_and_fixed_width_text_are_rejected(tmp_path, content, message):
    (tmp_path / "cases.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        format_study_template(tmp_path / "cases.txt")


@pytest.mark.parametrize(("code", "label"), [(99, "Unknown"), (99, "Onbekend"), (9, "Refused")])
def test_new_case_with_nonresponse_label_is_not_scored(tmp_path, model, code, label):
    cases = pd.read_csv(EXAMPLE_DIRECTORY / "new_cases.csv").head(2).assign(priors=[code, 0])
    cases = cases.rename(columns={"violent_priors": "violent", "years_since_arrest": "years"})
    pyreadstat.write_sav(cases, tmp_path / "new.sav", variable_value_labels={"priors": {code: label, 0: "None"}})
    assert model.forecast(tmp_path / "new.sav")["status"].tolist() == ["not a number: priors", "ok"]


@pytest.mark.parametrize(("code", "label"), [(0, "Onbekend"), (30, "Don't know")])
def test_study_with_nonresponse_label_is_rejected(tmp_path, intakes, code, label):
    cases = intakes.assign(age=intakes["age"].mask(intakes.index % 20 == 0, code))
    pyreadstat.write_sav(cases, path := tmp_path / "cases.sav", variable_value_labels={"age": {code: label}})
    with pytest.raises(InputError, match=f"{label}. in row 1 .*missing"):
        load_cohort(path)


def test_column_with_one_unlabelled_code_is_categorical(tmp_path, intakes):
    codes, names = pd.factorize(intakes["offence"])
    labels = {"offence": dict(enumerate(names[:-1]))}
    pyreadstat.write_sav(intakes.assign(offence=codes), path := tmp_path / "cases.sav", variable_value_labels=labels)
    assert set(load_cohort(path).cases["offence"]) == {*names[:-1], "6"}


def test_zero_padded_code_matches_unpadded_label(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"x": [1, 2, 10]}), path := tmp_path / "c.sav", variable_format={"x": "N2"})
    table = read_table(path)
    assert read_labels(table["x"], ["1", "2", "10"]).tolist() == ["1", "2", "10"]
    assert list(derive_column(table, {"first": {"x": ["1"]}, "rest": {}}).labels) == ["first", "rest", "rest"]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_declared_missing_in_file_is_unknown(tmp_path, suffix):
    path = tmp_path / f"cases.{suffix}"
    if suffix == "sav":
        pyreadstat.write_sav(pd.DataFrame({"x": [2, 9, None], "y": 1}), path, missing_ranges={"x": [9]})
    else:
        pyreadstat.write_dta(pd.DataFrame({"x": [2, "a", None], "y": 1}), path, missing_user_values={"x": ["a"]})
    table = read_table(path)
    assert table["x"].tolist() == ["2", "", ""]
    assert list(derive_column(table, {"A": {"x": ["2"]}, "B": {"y": ["1"]}}).labels) == ["A", "", "B"]
