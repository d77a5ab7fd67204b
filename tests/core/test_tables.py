import csv

from picmill.core.tables import write_csv


def test_formulas_stay_text_and_everything_else_is_unchanged(tmp_path):
    formulas = ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1+1", "\t=1+1", "＝1+1"]
    plain = ["青山学院", "<script>", 'a, "b"\nc', "a;=1+1"]
    rows = [{"=label": text, "score": -0.5} for text in formulas + plain]
    write_csv(tmp_path / "table.csv", [*rows, {"=label": None, "late": "x"}])

    with (tmp_path / "table.csv").open(encoding="utf-8", newline="") as file:
        header, *found, last = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert header == ["'=label", "score", "late"]
    assert found == [[text, -0.5, ""] for text in [f"'{formula}" for formula in formulas] + plain]
    assert last == ["", "", "x"]
