"""Lines that look right and would have sent files elsewhere, or taken the wrong ones."""

import pandas as pd
import pytest

from nbfileops import FileOpsError
from nbfileops.api.options.quoting import magic_line


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in/a.csv", "in/b.bak", "out/old.csv", "c.bak"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path


TYPOS = [
    ("%fop move in/a.csv {dest}/", r"write \$\{dest\}"),
    ('%fop move in/a.csv "{names[0]}/"', r"write \$\{names\[0\]\}"),
    ("%fbrowse {dest}", r"write \$\{dest\}"),
    ("%fop delete in/ --exclude={dest} --yes", r"write \$\{dest\}"),
    ("%fop move in/a.csv dest", r"Write \$dest"),
    ("%fop delete rows", r"Write \$rows"),
    ('%fop move in/a.csv r"new"', "Drop the r"),
    ("%fop move in/*.csv out/ dry_run=True", "written --dry-run"),
    ("%fop move in/*.csv out/ --overwrite False", "takes no value"),
    ("%fop move in/*.csv out/ --min-size 1 B", "'1 B'"),
    ("%fop move in/*.csv out/ --newer-than 2001-06-01 12:00", "'2001-06-01 12:00'"),
    ("%fop move in/*.csv out/ --label my job", "Put quotes"),
    ("%fop delete in/ --yes --exclude *.csv *.bak", "Repeat --exclude"),
    ("%fop move in/*.csv out/ &", "no shell"),
    ("%fop move in/*.csv out/ >log", "no shell"),
    ("%fop move in/*.csv “new”", "curly"),
    ("%fop move in/*.csv out/\xa0--dry-run", "no-break"),
    ("%fop move in/*.csv target=s3://lake/", "before its URL"),
    ("%fop ls in", "%fbrowse"),
    ("%fbrowse $HOME", r'os.environ\["HOME"\]'),
    ("%fbrowse in -l", "See %fbrowse --help"),
]


def test_a_typo_is_named_and_changes_nothing(shell, here):
    before = sorted(here.rglob("*"))
    for line, message in TYPOS:
        with pytest.raises(FileOpsError, match=message):
            shell.run(line, dest="/srv/dest", names=["x"], rows=pd.DataFrame({"path": ["c.bak"]}))
        assert sorted(here.rglob("*")) == before, line


@pytest.mark.parametrize(
    ("line", "made"),
    [
        ("%fop copy in/a.csv '{dest}' --literal", "{dest}"),
        ("%fop copy in/a.csv {other} --literal", "{other}"),
        ("%fop copy in/a.csv 'dest'", "dest"),
        ("%fop copy in/{dest,a}.csv dt=1/", "dt=1/a.csv"),
        ("%fop copy in/ --filter *.csv type=x/", "type=x/a.csv"),
        ("%fop copy --label x in/a.csv --overwrite new", "new"),
        ("%fop copy in/*.csv rows", "rows/a.csv"),
        (magic_line("fop", "copy", "in/a.csv", "{dest}", literal=True), "{dest}"),
        (magic_line("fop", "copy", "in/a.csv", "limit=1"), "limit=1"),
    ],
)
def test_what_only_looks_like_a_typo_runs(shell, here, line, made):
    shell.run(line, dest="/srv/dest", rows=pd.DataFrame())
    assert (here / made).read_text() == "in/a.csv"
