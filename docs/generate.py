"""Writes the pages that come from the code: `make docs`."""

from pathlib import Path

from nbfileops.api.options.common import CommonOptions
from nbfileops.api.options.settings import FileOps
from nbfileops.magics.commands import COMMANDS
from nbfileops.stores.registry import DRIVERS, GENERIC, store_class

NOTICE = "<!-- Written by `make docs`. Edit docs/generate.py or the code that it reads. -->"

TESTED_AGAINST = {
    "local": "Linux; Windows paths by parsing only",
    "s3": "MinIO, Garage, moto",
    "azure": "Azurite; a stub for Data Lake and copies",
    "gcs": "A stub of the JSON API; gcp-storage-emulator in part",
    "sftp": "OpenSSH, asyncssh",
    "ftp": "vsftpd, pyftpdlib",
    "ftps": "vsftpd, pyftpdlib",
    "smb": "Samba",
    "hdfs": "Hadoop 2.7.4",
    "webhdfs": "Hadoop 2.7.4",
    "other": "`memory://`",
}
ABILITIES = {
    "rename": ("Rename", "A move within the store is one step."),
    "server_copy": ("Server copy", "A copy within the store does not pass through the kernel."),
    "create_if_absent": ("Create if absent", "The server refuses to replace a file that appears."),
    "conditional_remove": ("Conditional delete", "The server refuses to delete a changed file."),
    "checksum": ("Checksum", "Transfers can be verified by checksum; otherwise by size."),
    "keeps_time": ("Sets time", "A copy gets its source's modification time."),
    "metadata": ("Metadata", "Content type and metadata are kept, with the source's time."),
    "whole_files": ("Whole files", "Others' uploads appear whole, so polls need not settle."),
    "ranged_listing": ("Ranged listing", "One big folder is listed in many ranges at once."),
}
KEPT = {
    "Content type and encoding, `Cache-Control`, `Content-Disposition`, `Content-Language`": (
        "Between any object stores"
    ),
    "Metadata, tags, `Expires`": "Between stores of one kind",
    "KMS key, or Azure's encryption scope": "Within one bucket or container",
    "Storage class or tier": (
        "In a server copy within one S3 bucket or Azure container, unless it is an archive. "
        "Its loss is not named."
    ),
    "A Data Lake file's ACL": (
        "In a move within one storage account; its owner and group too, if the login may set them. "
        "A copy gets its folder's default."
    ),
    "S3's object lock and customer key": "Only where fsspec's `s3_additional_kwargs` sets them",
}


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(
        f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in line)} |" for line in lines
    )


def option_table(options):
    rows = [[f"`{each.usage}`", each.explanation.replace("*", r"\*")] for each in options]
    return table(["Option", "Meaning"], rows)


def options_page():
    common = CommonOptions.described()
    parts = [
        "# Options and settings",
        NOTICE,
        "Option `--if-exists` is the functions' keyword `if_exists`, and so on. Durations are "
        "seconds or `500ms`, `30s`, `5m`, `2h`, `7d`. Sizes are bytes or `10MB`, `1GiB`. A time "
        "without a zone is UTC, and an age needs a clear unit: `90min`, `12h`, `30d`, `2w`.",
        "## Every magic",
        option_table(common.values()),
    ]
    for command in COMMANDS.values():
        own = [each for each in command.options.values() if each != common.get(each.name)]
        parts += [f"## %{command.name}", f"`%{command.name} {command.usage}`", command.summary]
        parts.append(option_table(own))
    traits = sorted(FileOps.class_traits(config=True).items())
    return [
        *parts,
        "## Settings and limits",
        "Set them with `%config FileOps.retries = 5`, with `c.FileOps.retries = 5` in "
        "`ipython_config.py`, or in a script with `nbfileops.FileOps.instance().retries = 5`. "
        "One named like an option is that option's default.",
        table(
            ["Setting", "Default", "Meaning"],
            [[f"`{name}`", f"`{trait.default()!r}`", trait.help] for name, trait in traits],
        ),
    ]


def support_page():
    rows = []
    for protocol, driver in (DRIVERS | {"other": GENERIC}).items():
        abilities = store_class(protocol).abilities
        marks = ["yes" if getattr(abilities, name) else "" for name in ABILITIES]
        rows.append([driver.title, *marks, TESTED_AGAINST[protocol]])
    return [
        "# What each store can do",
        NOTICE,
        "Every command works on every store. These abilities decide how, and how much can be "
        "guaranteed. No store was tested against its real cloud service; each store's page says "
        "what that leaves open.",
        table(["Store", *(title for title, _ in ABILITIES.values()), "Tested against"], rows),
        table(["Ability", "Meaning"], [list(pair) for pair in ABILITIES.values()]),
        "## What a copy keeps",
        "A copy or move from an object store keeps the following. The row's `message` and a notice "
        "name what its target does not get, as in `Not kept: tags, KMS key.` A dry run finds that "
        "out for up to 200 of its files. A copy to a store without metadata says nothing, since "
        "its source stays.",
        table(["Of the source", "Is kept"], [list(pair) for pair in KEPT.items()]),
        "Tags and ACLs that the upload or copy cannot carry are set just after the target appears, "
        "and before the source is removed. The ACL of an S3 or Google object is neither read nor "
        "named: the target gets its bucket's default.",
    ]


def pages():
    made = {"options.md": options_page(), "stores/support.md": support_page()}
    return {Path(__file__).parent / name: "\n\n".join(parts) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
