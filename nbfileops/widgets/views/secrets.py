"""Boxes that take secrets. What is typed there reaches the kernel, but never the widget state."""

import re
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets as widgets

from nbfileops.base.secrets import redact
from nbfileops.widgets.views.parts import Control, box, put, text_box, unsigned


class _Relay(anywidget.AnyWidget):
    _esm = files("nbfileops.widgets").joinpath("secret_relay.js").read_text(encoding="utf-8")


def relay() -> Any:
    """The panel needs one. Where Jupyter lacks anywidget, the boxes send their text as state."""
    return box("nbf-hidden", _Relay())


def password_box(label: str, on_text: Callable[[str], object]) -> Any:
    """It hands its text to the kernel, and is blank again at once."""
    field = widgets.Password(description=label, continuous_update=False)

    def take(text: str) -> None:
        if text:
            put(field, value="", placeholder="•••••••• held by the kernel")
            on_text(text)

    field.observe(lambda change: take(change["new"]), "value")
    _on_relayed(field, take)
    return field


def url_box(
    label: str, placeholder: str, on_text: Callable[[str], object], kinds: str = ""
) -> Control:
    """It hands its text to the kernel, and keeps it without a URL's password or signature."""

    def take(text: str) -> None:
        control.draw(_without_secrets(text) if "://" in text else unsigned(text))
        on_text(text)

    control = Control(text_box(label, placeholder, kinds), take)
    _on_relayed(control.widget, take)
    return control


def _on_relayed(field: Any, take: Callable[[str], None]) -> None:
    field.add_class(f"nbf-relayed-{field.model_id}")
    field.on_msg(lambda _, sent, __: take(sent["text"]) if sent["event"] == "relayed" else None)


def _without_secrets(text: str) -> str:
    """A password with a slash in it is told only by the "@" after it."""
    return re.sub(r"(?s)(://[^/:]*:)(?!\d+(?:/|$)).*@", r"\1***@", redact(text))
