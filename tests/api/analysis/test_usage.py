import io
import os
import time

import pandas as pd
import pytest
from matplotlib.figure import Figure

import nbfileops
from nbfileops import FileOpsError

SIZES = {
    "top.CSV": 1,
    ".hidden": 2,
    "a/x.jsonl.gz": 10,
    "a/v1.2/README": 20,
    "a/b/2026.01.gz": 40,
    "$1_$2/y.csv": 1500,
}


@pytest.fixture
def listing(local):
    for path, size in SIZES.items():
        local.put(path, bytes(size))
    os.utime(f"{local.url}top.CSV", (0, time.time() - 40.5 * 86_400))
    return nbfileops.browse(local.url, recursive=True, type="any")


def bytes_by(frame, *arguments, **options):
    return frame.files.usage(*arguments, **options)["bytes"].to_dict()


def test_counts_take_each_file_once_and_no_blank_or_failed_row(local, listing):
    expected = {"files": 6, "folders": 4, "total": 10, "bytes": 1573}
    failed = nbfileops.browse(f"{local.url}absent/", on_error="report")
    blank = nbfileops.browse(f"{local.url}*.none", if_empty="row")
    assert listing.files.counts().to_dict() == expected
    assert pd.concat([listing, failed, blank, listing]).files.counts().to_dict() == expected


def test_a_poll_counts_the_latest_state_of_each_file():
    polled = pd.DataFrame(
        {
            "path": ["/a", "/a", "/b", "/b"],
            "size": [2, 1, 5, 5],
            "status": ["modified", "new", "new", "deleted"],
            "detected": [2, 1, 1, 2],
        }
    )
    assert polled.files.counts().tolist() == [1, 0, 1, 2]


def test_usage_by_folder(listing):
    usage = listing.files.usage()
    assert usage.reset_index().iloc[:, :3].to_numpy().tolist() == [
        ["$1_$2/", 1, 1500],
        ["a/", 3, 70],
        ["./", 2, 3],
    ]
    assert usage["share"].iloc[0] == 1500 / 1573
    assert usage.files.tolist() == [1, 3, 2]  # The accessor hides nobody's column.
    deeper = {"$1_$2/": 1500, "a/b/": 40, "a/v1.2/": 20, "a/": 10, "./": 3}
    assert bytes_by(listing, depth=2) == deeper


def test_folders_of_one_name_in_two_places_are_not_added_up(local):
    local.fill("one/in/x", "two/in/yy")
    both = nbfileops.browse(f"{local.url}one", f"{local.url}two", recursive=True)
    assert bytes_by(both) == {f"{local.url}two/in/": 9, f"{local.url}one/in/": 8}


def test_usage_of_one_level_says_that_folders_were_not_entered(local, listing, capsys):
    listing.files.usage()
    assert capsys.readouterr().out == ""
    nbfileops.browse(local.url).files.usage()
    assert "-r" in capsys.readouterr().out


def test_usage_by_extension_class_age_and_column(listing):
    assert bytes_by(listing, "extension") == {
        ".csv": 1501,
        ".gz": 40,
        "(none)": 22,
        ".jsonl.gz": 10,
    }
    assert bytes_by(listing, "storage_class") == {"(none)": 1573}
    assert bytes_by(listing, "type") == {"file": 1573}
    assert list(bytes_by(listing, "age").values()) == [1572, 0, 0, 1, 0, 0]
    assert bytes_by(listing.assign(modified=pd.NaT), "age")["unknown"] == 1573
    with pytest.raises(FileOpsError, match="Did you mean extension"):
        listing.files.usage("extention")


def test_a_listing_that_was_saved_as_csv_gives_the_same_answers(listing):
    loaded = pd.read_csv(io.StringIO(listing.to_csv(index=False)))
    for by in ("folder", "extension", "storage_class", "age"):
        pd.testing.assert_frame_equal(loaded.files.usage(by), listing.files.usage(by))
    assert set(loaded.files.diff(listing)["difference"]) == {"unchanged"}


def test_an_empty_listing_gives_empty_answers(listing):
    files = listing[:0].files
    assert files.counts().tolist() == [0, 0, 0, 0]
    answers = [files.usage(), files.usage("extension"), files.show(), files.partitions()]
    answers += [files.duplicates(), files.diff(listing[:0])]
    assert [len(answer) for answer in answers] == [0] * 6
    assert files.plot(ax=Figure().subplots()).get_title("left") == "0 bytes in 0 files, by folder"


def test_a_plot_is_labelled_and_keeps_names_as_text(listing):
    ax = listing.files.plot(depth=2, top=2, ax=Figure().subplots())
    ax.figure.savefig(io.BytesIO())  # "$1_$" is no valid formula.
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$1_$2/", "a/b/", "3 others"]
    assert [bar.get_width() for bar in ax.patches] == [1.5, 0.04, 0.033]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Size (KB)", "Folder")
    assert ax.get_title("left") == "1.57 KB in 6 files, by folder"


def test_show_words_sizes_and_ages(listing):
    shown = listing.files.show().set_index("file")
    assert shown.loc["top.CSV"].tolist() == ["1 byte", "40 days"]
    assert shown.loc[["$1_$2/y.csv", "a/"], "size"].tolist() == ["1.5 KB", ""]


def test_partitions_are_text_and_replace_no_column():
    paths = [
        "s3://b/t/hour=03/size=a%2Fb/x=1.csv",
        "s3://b/t/hour=__HIVE_DEFAULT_PARTITION__/f",
        None,
        "s3://b/hour=1/hour=15/",
    ]
    frame = pd.DataFrame({"path": paths, "size": 1}, index=[7, 7, 8, 9]).files.partitions()
    assert frame.drop(columns="path").fillna("-").to_dict("list") == {
        "size": [1] * 4,
        "hour": ["03", "-", "-", "15"],
        "partition_size": ["a/b", "-", "-", "-"],
    }
    pd.testing.assert_frame_equal(frame.files.partitions(), frame)


def test_other_frames_are_told_what_is_missing(listing):
    with pytest.raises(AttributeError, match="column named path"):
        pd.DataFrame({"a": [1]}).files.counts()
    with pytest.raises(FileOpsError, match="column size"):
        listing[["path"]].files.counts()


def test_a_column_named_files_can_be_set_and_is_never_stale():
    frame = pd.DataFrame({"files": [1]})
    frame.files = [2]
    assert frame["files"].tolist() == frame.files.tolist() == [2]
    frame["files"] = [3]
    assert frame.files.tolist() == [3]
