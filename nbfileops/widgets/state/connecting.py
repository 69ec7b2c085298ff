"""A new account from a form: what each kind of store asks for, and trying the login."""

import re
from collections.abc import Mapping
from typing import Any

from nbfileops.api.inputs.gather import make_resolver
from nbfileops.api.options.browse import BrowseOptions
from nbfileops.api.output.foreground import make_run
from nbfileops.base.errors import error
from nbfileops.core.listing.search import search
from nbfileops.stores.accounts import SECRETS, add_account, known_accounts, remove_account
from nbfileops.stores.addresses import parse
from nbfileops.stores.registry import DRIVERS
from nbfileops.widgets.state.tasks import Task

EXAMPLES = {
    "s3": "s3://bucket/folder",
    "azure": "az://container/folder",
    "gcs": "gs://bucket/folder",
    "sftp": "sftp://host/folder",
    "ftp": "ftp://host/folder",
    "ftps": "ftps://host/folder",
    "smb": "smb://host/share/folder",
    "hdfs": "hdfs://namenode:8020/folder",
    "webhdfs": "webhdfs://namenode:9870/folder",
    "local": "~/data",
}


def connect(task: Task[str], protocol: str, name: str, url: str, given: Mapping[str, Any]) -> str:
    """Adds the account and lists its folder. It is kept only if that works. Gives its name."""
    if not name or not url:
        raise error("bad_account", "An account needs a name and a URL.")
    if name in known_accounts():
        raise error(
            "bad_account", f"There is an account named {name} already. Choose another name."
        )
    if parse(url)[0].protocol != protocol:
        title = DRIVERS[protocol].title
        raise error("bad_account", f"For {title}, the URL looks like {EXAMPLES[protocol]}.")
    add_account(name, url, **given)
    try:
        options = BrowseOptions.parse({"limit": 1, "retries": 0, "on_error": "stop"})
        folder = make_resolver().resolve(f"{name}:")
        task.wait_for(search(folder, options.selection(), make_run(options)))
    except BaseException:
        remove_account(name)
        raise
    return name


def account_code(name: str) -> str:
    """The call that adds the account again, with each secret taken from a variable."""
    account = known_accounts()[name]
    arguments = [repr(name), repr(account.url)]
    for setting, value in account.settings.items():
        if setting in SECRETS:
            variable = re.sub(r"\W", "_", f"{name}_{setting}").upper()
            arguments.append(f"{setting}_env={variable!r}")
        else:
            arguments.append(f"{setting}={value!r}")
    return f"nbfileops.add_account({', '.join(arguments)})"
