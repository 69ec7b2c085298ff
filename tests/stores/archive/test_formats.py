"""Archives as vendors' tools write them, and damaged ones."""

import gzip
import io
import random
import struct
import subprocess
import tarfile
import zipfile
import zlib
from datetime import UTC, datetime

import pytest

import nbfileops
from nbfileops import FileOps
from tests.stores.archive.packing import packed_as, refused, tarred, zipped


@pytest.fixture
def unpack(rigs):
    """Gives the files that a copy of an archive's contents makes."""

    def unpack(name, data, **options):
        source, target = rigs("local").place(), rigs("local").place()
        try:
            nbfileops.copy(source.put(name, data) + "/", f"{target.url}out/", **options)
        except nbfileops.FileOpsError:
            assert target.files() == {}
            raise
        return {path.removeprefix("out/"): data for path, data in target.files().items()}

    return unpack


def zip_with_raw_name(raw, extra=b""):
    member = zipfile.ZipInfo("x" * len(raw))
    member.extra = extra
    return zipped([(member, b"1")]).replace(b"x" * len(raw), raw)


def tar_member(name, kind, link=""):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, link
    return member, b""


def test_names_from_windows(unpack):
    assert unpack("d.zip", zipped({"a\\": b"", "a\\b\\c.csv": b"1"})) == {"a/b/c.csv": b"1"}
    assert unpack("d.zip", zip_with_raw_name("Größe Ø.csv".encode("cp850"))) == {
        "Größe Ø.csv": b"1"
    }
    raw = "заказ.csv".encode("cp866")
    field = b"\x01" + struct.pack("<I", zlib.crc32(raw)) + "заказ.csv".encode()
    extra = struct.pack("<HH", 0x7075, len(field)) + field
    assert unpack("d.zip", zip_with_raw_name(raw, extra)) == {"заказ.csv": b"1"}
    # The second byte of 表 is a backslash.
    FileOps.instance().archive_encoding = "cp932"
    assert unpack("d.zip", zip_with_raw_name("表.csv".encode("cp932"))) == {"表.csv": b"1"}
    FileOps.instance().archive_encoding = "klingon"
    with refused("bad_option", "archive_encoding"):
        unpack("d.zip", zipped({"a": b""}))


def test_archives_from_macos(unpack):
    assert unpack("d.zip", zip_with_raw_name("größe.csv".encode())) == {"größe.csv": b"1"}
    finder = {"d/a.csv": b"1", "__MACOSX/": b"", "__MACOSX/d/._a.csv": b"x"}
    assert unpack("d.zip", zipped(finder)) == {"d/a.csv": b"1"}
    members = {"./._.": b"x", "./._d": b"x", "./d/._a.csv": b"x", "./d/a.csv": b"1", "._own": b"2"}
    assert unpack("d.tar", tarred(members)) == {"d/a.csv": b"1", "._own": b"2"}


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_names_in_tars(unpack, form):
    long = "größe/" + "é" * 120 + ".csv"
    members = [tar_member("./", tarfile.DIRTYPE), (f"./{long}", b"1"), ("/abs//x", b"2")]
    assert unpack("d.tar", tarred(members, format=form)) == {long: b"1", "abs/x": b"2"}
    old = tarred({"größe": b"1"}, format=tarfile.GNU_FORMAT, encoding="latin-1")
    assert unpack("d.tar", old) == {"größe": b"1"}


def test_what_the_real_tools_write(unpack, tmp_path):
    files = {"a/b.csv": b"1,2\n" * 100_000, "é.txt": b"", "c": random.Random(1).randbytes(300_000)}
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    for name, command in [
        ("d.zip", "zip -qr - ."),  # To a pipe, so that sizes follow each member.
        ("d.zip", "zip -qr -Z bzip2 - ."),
        ("d.zip", "zip -qr -fz ../64.zip . && cat ../64.zip && rm ../64.zip"),
        ("d.tgz", "tar cz ."),
        ("d.tar", "tar cz ."),
        ("d.tar.gz", "tar c ."),
    ]:
        made = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, check=True)
        assert unpack(name, made.stdout) == files, command
    assert unpack("d.zip", b"A program that unpacks it" + zipped(files, zipfile.ZIP_LZMA)) == files


def test_times_are_kept(local):
    plain, zoned = (zipfile.ZipInfo(name, (2026, 3, 4, 5, 6, 8)) for name in "ab")
    zoned.extra = struct.pack("<HHBI", 0x5455, 5, 1, 1_700_000_001)
    url = local.put("d.zip", zipped([(plain, b""), (zoned, b"")]))
    nbfileops.copy(f"{url}/", f"{local.url}out/")
    assert list(nbfileops.browse(f"{local.url}out/")["modified"]) == [
        datetime(2026, 3, 4, 5, 6, 8, tzinfo=UTC),
        datetime.fromtimestamp(1_700_000_001, UTC),
    ]


def test_repeated_names(unpack):
    assert unpack("d.zip", zipped([("a", b"1"), ("a", b"1")])) == {"a": b"1"}
    assert unpack("d.tar", tarred([("a", b"old"), ("./a", b"new")])) == {"a": b"new"}
    differing = zipped([("a", b"1"), ("a", b"2"), ("a", b"2"), ("b", b"3")])
    with refused("ambiguous", "different files under the one name 'a'"):
        unpack("d.zip", differing)
    assert unpack("d.zip", differing, on_error="report") == {"b": b"3"}


@pytest.mark.parametrize("name", ["d.zip", "d.tar.gz"])
@pytest.mark.parametrize("member", ["../x", "a/../../x"])
def test_a_member_that_would_leave_the_target(unpack, local, name, member):
    data = packed_as(name, {member: b"1", "good": b"2"})
    with refused("unsafe_name", repr(member)):
        unpack(name, data)
    assert unpack(name, data, on_error="report") == {"good": b"2"}
    rows = nbfileops.browse(local.put(name, data) + "/", on_error="report")
    assert sorted(rows["status"]) == ["exists", "failed"]
    assert not rows["path"].str.contains("/../", regex=False).any()


def test_links_are_skipped_and_second_names_are_files(unpack, local):
    members = [
        ("a.csv", b"n\n1\n"),
        tar_member("b.csv", tarfile.LNKTYPE, "./a.csv"),
        tar_member("c.csv", tarfile.SYMTYPE, "a.csv"),
        tar_member("pipe", tarfile.FIFOTYPE),
    ]
    assert unpack("d.tar", tarred(members)) == {"a.csv": b"n\n1\n", "b.csv": b"n\n1\n"}
    url = local.put("d.tar", tarred(members))
    assert len(nbfileops.read(f"{url}/")) == len(nbfileops.read(nbfileops.browse(f"{url}/"))) == 2
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    assert unpack("d.zip", zipped([(link, b"a"), ("a", b"1")])) == {"a": b"1"}


@pytest.mark.parametrize(
    "name", ["d.zip", "d.tar", "d.tar.gz", "d.tar.bz2", "d.tar.xz", "d.tar.zst"]
)
def test_a_cut_archive_changes_nothing(unpack, name):
    members = {f"{n}": random.Random(n).randbytes(1024) for n in range(6)}
    whole = packed_as(name, members)
    # In a tar: between two members, in a header, in a member, and before the end mark.
    cuts = (1536, 1600, 2500, 6 * 1536) if name == "d.tar" else (100, 3000, len(whole) - 3)
    for cut in (0, *cuts):
        with refused("parse_failed", "is cut short or damaged"):
            unpack(name, whole[:cut])
    with refused("parse_failed"):
        unpack(name, b"<html>Please log in</html>")


def test_empty_archives(unpack):
    assert unpack("d.zip", zipped({})) == unpack("d.tar.gz", tarred({}, "gz")) == {}


@pytest.mark.parametrize("size", [100, 2_000_000])
def test_a_damaged_member_is_not_published(unpack, size):
    data = b"A" + random.Random(1).randbytes(size)
    with refused("parse_failed", "CRC"):
        unpack("d.zip", zipped({"a": data}, zipfile.ZIP_STORED).replace(data, b"B" + data[1:]))
    with refused("parse_failed", "CRC"):
        unpack("d.tgz", gzip.compress(tarred({"a": data}), 0).replace(data[:50], bytes(50)))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("start", [0, 1_000_000])
def test_no_part_of_a_damaged_member_is_given_out(local, method, start):
    data = random.Random(1).randbytes(3_000_000)
    damaged = zipped({"a": data}, method).replace(data[start + 50 : start + 60], bytes(10))
    url = local.put("d.zip", damaged)
    with refused("parse_failed", "CRC"), nbfileops.open(f"{url}/a") as file:
        file.seek(start)
        file.read(100)


def test_a_password_and_an_unknown_method_are_named(unpack, tmp_path):
    (tmp_path / "z.csv").write_text("1\n" * 100)
    (tmp_path / "a.csv").write_text("2\n")
    subprocess.run("zip -q d.zip a.csv; zip -qP secret d.zip z.csv", shell=True, cwd=tmp_path)
    with refused("decryption_failed", "password"):
        unpack("d.zip", (tmp_path / "d.zip").read_bytes())
    data = bytearray(zipped({"a": b"1"}))
    data[data.index(b"PK\x01\x02") + 10] = 9
    with refused("unsupported", "Deflate64"):
        unpack("d.zip", bytes(data))


def test_a_member_gives_no_more_than_its_stated_size(unpack):
    data = bytearray(zipped({"a": bytes(5_000_000)}))
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, 10)
    with refused("parse_failed", "CRC"):
        unpack("d.zip", bytes(data))


@pytest.mark.parametrize("name", ["d.zip", "d.tar.gz"])
def test_any_damage_gives_an_error_or_the_right_bytes(local, name):
    members = {"a": b"abc" * 100, "b/c": b"xyz"}
    whole, draw = packed_as(name, members), random.Random(7)
    for _ in range(120):
        data = bytearray(whole)
        data[draw.randrange(len(data))] ^= 1 << draw.randrange(8)
        url = local.put(name, bytes(data))
        try:
            assert nbfileops.open(f"{url}/a").read() == members["a"]
        except nbfileops.FileOpsError:
            continue


def test_a_zip_whose_first_member_was_dropped_in_place(unpack):
    file = io.BytesIO(zipped({"old": b"1"}))
    with zipfile.ZipFile(file, "a") as archive:
        archive.filelist.clear()
        archive.writestr("new", b"2")
    assert unpack("d.zip", file.getvalue()) == {"new": b"2"}


@pytest.mark.parametrize("name", ["d.zip", "d.tar", "d.tar.gz", "d.tar.zst"])
def test_joined_archives_are_not_taken_for_one_of_them(unpack, name):
    with refused("parse_failed"):
        unpack(name, packed_as(name, {"a": b"1"}) + packed_as(name, {"b": b"2"}))


def test_a_blank_header_does_not_end_a_tar_but_padding_may_follow_it(unpack):
    whole = tarred({"a": b"1", "b": b"2", "c": b"3"})
    with refused("parse_failed", "after its end mark"):
        unpack("d.tar", whole[:1024] + bytes(512) + whole[1536:])
    assert len(unpack("d.tar", whole + bytes(3_000_000) + b"\r\n")) == 3


@pytest.mark.parametrize("inner", [{}, {"x.csv": b"n\n1\n"}])
def test_a_cut_zip_is_not_taken_for_a_zip_inside_it(local, inner):
    members = {"a": b"1", "in.zip": zipped(inner), "b": bytes(3000)}
    url = local.put("d.zip", zipped(members, zipfile.ZIP_STORED)[:1500])
    local.put("out/a", b"1")
    with refused("parse_failed", "cut short"):
        nbfileops.sync(f"{url}/", f"{local.url}out/", delete=True, yes=True)
    with refused("parse_failed", "another zip"):
        nbfileops.read(url)
    assert sorted(local.files()) == ["d.zip", "out/a"]
