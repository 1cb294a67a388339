import datetime

import numpy as np
import pyarrow as pa
import pytest
from reading import stored

from bigclust.errors import InputError
from bigclust.ingest.readers.formats import open_table
from bigclust.ingest.readers.table import ReadOptions

OLD = """FileVersion 1 2;
ResultTimestamp 03-02-24 10:04:09;
LotID "L 7;a";
StepID "ETCH";
DiePitch 1000 2000;
ClassLookup 3
 0 "Unclassified"
 1 "Big particle"
 2 "Scratch";
TiffSpec 6.0 2 "IMAGEVERSION" "IMAGEXYPOS";
WaferID "01";
SampleCenterLocation 500 250;
DefectRecordSpec 11 DEFECTID XREL YREL XINDEX YINDEX XSIZE DEFECTAREA CLASSNUMBER TEST IMAGECOUNT IMAGELIST ;
DefectList
 1 10.5 20 -1 2 1.5 3 1 1 0 0
 2 30 40 0 0 2.5e0 6 0 1 2 2
 1 0
 2 0;
WaferID "02";
DefectList;
WaferID "03";
DefectList
 1 50 60 3 -1 4 8 9 1 1 1 3 0;
SummarySpec 2 TESTNO NDEFECT;
SummaryList
 1 1;
EndOfFile;
"""
COLUMNS = """Columns 10 { int32 DEFECTID, int32 XREL, int32 YREL, int32 XINDEX, int32 YINDEX, int32 XSIZE,
    ImageList IMAGEINFO, float DEFECTAREA, int32 CLASSNUMBER, int32 TEST }"""
NEW = """Record FileRecord "1.8" { Record LotRecord "L 7;a" {
  Record WaferRecord "01" {
    Field SampleCenterLocation 2 {500000, 250000}
    List DefectList { COLUMNS Data 2 {
      1 10500 20000 -1 2 1500 N 3e6 1 1 ;
      2 30000 40000 0 0 2500 Images 2 { "a.jpg" "JPG" 1 "top", "b}.jpg" "JPG" 1 "side" }
        6000000.0 0 1 ; } }
    Record SummaryRecord { List TestSummaryList { Columns 1 { int32 NDEFECT } Data 1 { 2 ; } } } }
  Record WaferRecord "03" {
    List DefectList { COLUMNS Data 1 { 1 50000 60000 3 -1 4000 N 8e6 9 1 ; } }
    Field SampleCenterLocation 2 {500000, 250000} }
  Field DiePitch 2 {1000000, 2000000}
  Field StepID 1 {"ETCH"}
  Field ResultTimestamp 2 {"03-02-2024", "10:04:09"}
  List ClassLookupList { Columns 3 { int32 CLASSNUMBER, string CLASSNAME, string CLASSCODE }
    Data 2 { 0 "Unclassified" ""; 1 "Big particle" ""; } } } }
EndOfFile;
""".replace("COLUMNS", COLUMNS)


def rows_of(path):
    return pa.Table.from_batches(open_table(path, ReadOptions()).batches(())).to_pydict()


@pytest.mark.parametrize("text", [OLD, OLD.replace("\n", "\r\n"), NEW], ids=["1.2", "CRLF", "1.8"])
def test_every_version_gives_the_same_defects(tmp_path, text):
    (path := tmp_path / "lot.001").write_bytes(text.encode())
    store, rows = stored(path, tmp_path), rows_of(path)
    assert store.columns == ("XSIZE", "DEFECTAREA")
    assert store.features[:].tolist() == [[1.5, 3], [2.5, 6], [4, 8]]
    assert store.ids[:].tolist() == [
        f"L 7;a/{w}/ETCH/20240302T100409/{n}" for w, n in [("01", 1), ("01", 2), ("03", 1)]
    ]
    assert store.truth[:].tolist() == ["Big particle", "", "9"]
    assert (store.roles.by, store.roles.time, store.roles.position) == (
        ("LotID", "WaferID"),
        "ResultTimestamp",
        ("X", "Y"),
    )
    assert store.kept["WaferID"][:].tolist() == ["01", "01", "03"]
    assert (rows["X"], rows["Y"]) == ([-1489.5, -470, 2550], [3770, -210, -2190])
    assert rows["ResultTimestamp"][0] == datetime.datetime(2024, 3, 2, 10, 4, 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OLD[: OLD.index('WaferID "03"')], "cut short"),
        (NEW[:500], "cut short"),
        (OLD.replace("1.5 3 1 1 0 0", "1.5 3 1 1 0 0 7"), "line 15: a defect has 12 values"),
        (OLD.replace("10.5", "wide"), "line 15: 'wide' in XREL"),
        (NEW.replace("Data 2 {\n", "Data 3 {\n"), "has 2 defects and declares 3"),
    ],
    ids=["cut", "cut 1.8", "long row", "word", "count"],
)
def test_a_faulty_file_is_refused(tmp_path, text, message):
    (tmp_path / "lot.001").write_text(text)
    with pytest.raises(InputError, match=message):
        stored(tmp_path / "lot.001", tmp_path)


def test_a_real_file(shared_data, tmp_path):
    store, rows = stored(shared_data / "raw/wafer.klarf", tmp_path), rows_of(shared_data / "raw/wafer.klarf")
    assert (store.rows, store.columns) == (16, ("XSIZE", "YSIZE", "DEFECTAREA", "DSIZE"))
    assert store.features[0].tolist() == [2.68, 3.64, 9.7552, 4.5206407965]
    assert 80_000 < np.hypot(rows["X"], rows["Y"]).max() < 100_000  # the radius of its 200 mm wafer
