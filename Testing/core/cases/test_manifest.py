import pytest

from wholelung.cases.manifest import ManifestEntry, find_manifest
from wholelung.cases.pseudonyms import compute_patient_pseudonym
from wholelung.errors import InputError

TABLE = "case,split,patient\na,train,1\nb,validation,1\n"
ENTRIES = {"a": ManifestEntry("train", "1"), "b": ManifestEntry("validation", "1")}


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode("utf-8-sig"),
        TABLE.replace(",", "\t").encode("utf-16"),
        TABLE.replace("\n", "\r").encode(),
        f"sep=;\r\n{TABLE.replace(',', ';')}".encode(),
        f"Cases, by split and patient\n,,\n\n{TABLE},,\n".encode(),
        'Note;Case ID;Subset ;Patient_ID\n"é;\nx";a;Training;1\n;b; VAL;1'.encode("cp1252"),
        b"filename,set,subject\nC:\\scans\\a.nii.gz,train,1\nscans/b.nrrd,valid,1\n",
    ],
    ids=["BOM", "UTF-16", "CR", "sep", "title", "spellings", "paths"],
)
def test_spreadsheet_forms_are_read(tmp_path, content):
    (tmp_path / "cases.csv").write_bytes(content)
    assert find_manifest(tmp_path) == ENTRIES


@pytest.mark.parametrize(
    "name", ["Cases.CSV", "cases.csv.csv", "cases (1).csv", "cases - Copy.csv", "cases.tsv", "cases.txt"]
)
def test_usual_names_are_found(tmp_path, name):
    (tmp_path / name).write_text(TABLE)
    assert find_manifest(tmp_path) == ENTRIES


def test_unused_tables_are_logged(tmp_path):
    for name in ("cases.csv", "cases (1).csv", "cases.xlsx", "splits.csv", "~$cases.xlsx", "notes.txt"):
        (tmp_path / name).write_text(TABLE)
    events = []
    assert find_manifest(tmp_path, events.append) == ENTRIES
    assert [event.message.split(" is not used")[0] for event in events] == [
        f"The table {name}" for name in ("cases (1).csv", "cases.xlsx", "splits.csv")
    ]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"cases.xlsx": ""}, "cases.xlsx is a workbook"),
        ({"cases (1).csv": TABLE, "cases (2).csv": TABLE}, "several manifests"),
        ({"cases.csv": "case,age\na,3\n"}, "needs the column case, and split"),
        ({"cases.csv": "case,split\n"}, "lists no cases"),
        ({"cases.csv": "case,split\na,fold1\n"}, "got 'fold1'"),
        ({"cases.csv": "case,split\na,train\na,test\n"}, "lists a twice"),
    ],
)
def test_ambiguous_manifest_is_refused(tmp_path, files, cause):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        find_manifest(tmp_path)


def test_placeholder_id_has_no_pseudonym():
    assert not any(map(compute_patient_pseudonym, ["", "0000", "Anonymized", "XXXX", "unknown"]))
    assert (
        compute_patient_pseudonym("ANON17")
        == compute_patient_pseudonym(" anon17")
        != compute_patient_pseudonym("ANON18")
    )
