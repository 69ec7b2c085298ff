"""A row whose location was edited never goes to the server of its old account unasked."""

import importlib
import io

import pandas as pd
import pytest

import nbfileops
from nbfileops import browse, copy, delete, move
from nbfileops.api.inputs import row_accounts
from tests.core.operations.helpers import refused, statuses


@pytest.fixture
def twins(rigs, monkeypatch):
    """One bucket name on two servers. The account `far` covers the one on MinIO."""
    moto, minio = rigs("moto").place(), rigs("minio").place()
    bucket = f"twin-{minio.folder[:-1]}"
    for rig in (moto.rig, minio.rig):
        rig.client.create_bucket(Bucket=bucket)
    nbfileops.add_account("far", f"s3://{bucket}", **minio.rig.settings)

    class Twins:
        near, url = moto, f"s3://{bucket}/"

        def put(self, key):
            for rig in (moto.rig, minio.rig):
                rig.client.put_object(Bucket=bucket, Key=key, Body=key.encode())

        def keys(self):
            """On moto, and on MinIO."""
            pages = (each.rig.client.list_objects_v2(Bucket=bucket) for each in (moto, minio))
            return tuple([found["Key"] for found in page.get("Contents", [])] for page in pages)

        def default_to_moto(self):
            monkeypatch.setenv("AWS_ENDPOINT_URL", moto.rig.endpoint)
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", moto.rig.settings["key"])
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", moto.rig.settings["secret"])

    return Twins()


def test_a_target_edited_to_the_bucket_of_another_account(twins, local):
    plan = move(local.put("a"), twins.near.url, dry_run=True)
    edited = plan.assign(target=twins.url + "a")
    with refused("ambiguous", local, match="far.*--target-account moto"):
        move(edited)
    assert twins.keys() == ([], [])
    move(edited.drop(columns="target_account"))
    assert twins.keys() == ([], ["a"])


def test_a_target_edited_to_a_bucket_that_no_account_covers(twins, local):
    nbfileops.stores.accounts.remove_account("far")
    edited = copy(local.put("a"), twins.near.url, dry_run=True).assign(target=twins.url + "a")
    with refused("ambiguous", match="default login"):
        copy(edited)
    assert twins.keys() == ([], [])
    copy(edited, target_account="moto")
    assert twins.keys() == (["a"], [])


@pytest.mark.parametrize("old", ["s3://", "{}old"])
def test_a_target_edited_from_a_wider_or_a_neighbouring_account(twins, local, old):
    settings = nbfileops.stores.accounts.known_accounts()["far"].settings
    nbfileops.add_account("far", twins.url + "new", **settings)
    nbfileops.add_account("near", old.format(twins.url), **twins.near.rig.settings)
    plan = copy(local.put("a"), twins.url + "old/", dry_run=True)
    with refused("ambiguous"):
        copy(plan.assign(target=twins.url + "new/a"))
    copy(plan.assign(target=twins.url + "old/b"))
    assert twins.keys() == (["old/b"], [])


def test_a_target_without_an_account_takes_that_of_its_new_place(twins, local):
    copy(copy(local.put("a"), local.url + "b", dry_run=True).assign(target=twins.url + "a"))
    assert twins.keys() == ([], ["a"])


def test_an_account_chosen_by_hand_holds_in_this_kernel_and_is_asked_for_in_another(twins, local):
    plan = copy(local.put("a"), twins.url + "in/", target_account="moto", dry_run=True)
    saved = pd.read_csv(io.StringIO(plan.to_csv(index=False)))
    copy(saved)
    assert twins.keys() == (["in/a"], [])
    rows = browse(twins.url + "in/", account="moto")
    importlib.reload(row_accounts)  # It forgets, as a new kernel would.
    with refused("ambiguous"):
        copy(saved, overwrite=True)
    with refused("ambiguous"):
        delete(rows, yes=True)
    delete(rows, yes=True, account="moto")
    assert twins.keys() == ([], [])


def test_the_default_login_can_be_chosen_for_a_target(twins, local):
    twins.default_to_moto()
    plan = copy(local.put("a"), twins.url, target_account="", dry_run=True)
    with refused("ambiguous", match="--target-account ''"):
        copy(plan)
    copy(plan, target_account="")
    assert twins.keys() == (["a"], [])


@pytest.mark.parametrize("has_account", [True, False])
def test_a_path_edited_to_the_bucket_of_another_account(twins, has_account):
    twins.default_to_moto()
    twins.put("a")
    twins.near.put("a")
    rows = browse(twins.near.url, account="moto" if has_account else "")
    edited = rows.assign(path=twins.url + "a")
    for command in (browse, nbfileops.read, lambda rows: delete(rows, yes=True)):
        with refused("ambiguous", match="account column"):
            command(edited)
    delete(edited.drop(columns="account"), yes=True)
    assert twins.keys() == (["a"], [])


def test_a_row_edited_to_another_host_or_folder(rigs, local):
    one, two = rigs("asyncssh").place(), rigs("pyftpdlib").place()
    nbfileops.add_account("inbox", one.url + "in", **one.rig.settings)
    nbfileops.stores.accounts.remove_account("asyncssh")
    plan = copy(local.put("a"), "inbox:", dry_run=True)
    edited = pd.concat([plan.assign(target=place.url + "a") for place in (one, two)])
    assert statuses(copy(edited)) == {"a": "copied"}
    assert one.files() == two.files() == {"a": b"a"}
    with refused("bad_account", one, two, match="account column"):
        delete(browse(one.url, account="inbox").assign(path=two.url + "a"), yes=True)
