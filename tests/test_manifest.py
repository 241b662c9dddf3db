"""Manifests as spreadsheets save them."""

import unicodedata

import pytest

from masklight.auditing.manifest import read_manifest
from masklight.auditing.sources import AuditError

CLEAN = 'path,label,box\nchips/été.png,char léger,"1:5,2:6"\nchips/b.png,"T72, A1",\n'
SAVED_AS = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\npath;label;box\nchips/été.png;char léger;1:5,2:6\nchips/b.png;T72, A1;\n",
    "tabs": "path\tlabel\tbox\nchips/été.png\tchar léger\t1:5,2:6\nchips/b.png\tT72, A1\n",
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "a title row": "Test chips; spring,,\n\n" + CLEAN,
    "other headers": CLEAN.replace("path,label,box", '"File Name", CLASS ,Box,Notes'),
    "Windows paths": CLEAN.replace("chips/", ".\\chips\\"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "a repeated row and header": CLEAN + CLEAN,
    "corner columns": "label,path,row start,Row Stop,column_start,column_stop\n"
    'char léger,chips/été.png,1.0,5,2,6\n"T72, A1",chips/b.png',
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "chips").mkdir()
    for name in ("été.png", "b.png"):
        (tmp_path / "chips" / name).touch()

    def saved_and_read(content):
        (tmp_path / "m.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifest(tmp_path / "m.csv")

    return saved_and_read


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_reads_as_the_clean_file(way, read):
    box = {"row_start": 1, "row_stop": 5, "column_start": 2, "column_stop": 6}
    assert [(item.name, item.path.exists(), item.label, item.box) for item in read(SAVED_AS[way])] == [
        ("chips/été.png", True, "char léger", box),
        ("chips/b.png", True, "T72, A1", None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), 'saved as "CSV UTF-8"'),
        ("chips/b.png,T72\n", "no row names a path column"),
        (CLEAN.replace('"1:5,2:6"', "1:5,2:6"), "line 2 has more cells than the header"),
        (CLEAN.replace("1:5,2:6", "1 2 5 6"), "line 2: '1 2 5 6' isn't ROWS,COLUMNS"),
        (CLEAN + "chips/b.png,BMP2\n", "line 4: chips/b.png is listed earlier with another label"),
        (CLEAN + ",BMP2\n", "line 4: the path is empty"),
        (CLEAN.replace("chips/", "C:\\data\\"), "none of its images exists"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(content, message, read):
    with pytest.raises(AuditError, match=message):
        read(content)
