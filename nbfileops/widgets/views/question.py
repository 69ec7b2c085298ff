"""A store's question: whether to trust a host key, or a password."""

from nbfileops.widgets.state.questions import Asked, Questions
from nbfileops.widgets.views.parts import block, box, button, hold_clicks, html, on_enter, put, show
from nbfileops.widgets.views.secrets import password_box


class QuestionBar:
    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self._asked: Asked | None = None
        self._typed = ""
        self._text = html(kinds="nbf-grow")
        self._secret = password_box("Password", self._hold)
        on_enter(self._secret, self._enter)
        self._yes = button("", "", self._accept, "nbf-primary")
        no = button("Cancel", "", lambda: self._answer(None if self._is_secret else "no"))
        answers = box("nbf-answers", self._secret, self._yes, no)
        self.widget = box("nbf-bar nbf-question nbf-hidden", self._text, answers)
        self._entered = False

    def draw(self) -> None:
        asked = self._questions.first
        if asked is self._asked:
            return
        self._asked, self._typed, self._entered = asked, "", False
        show(self.widget, asked is not None)
        if asked:
            hold_clicks(self.widget)
            text = asked.question.text.removesuffix(" (yes/no)")  # The buttons say that.
            put(self._text, value=f'<div role="alert">{block(text, "")}</div>')
            put(self._secret, placeholder="", classes={"nbf-hidden": not self._is_secret})
            label = "Log in" if self._is_secret else "Trust this host"
            put(self._yes, description=label, tooltip=label)

    @property
    def _is_secret(self) -> bool:
        return bool(self._asked and self._asked.question.secret)

    def _hold(self, text: str) -> None:
        self._typed = text
        if self._entered:
            self._accept()

    def _enter(self) -> None:
        """A browser reports the Enter key before the text that it ends."""
        self._entered = True
        if self._typed:
            self._accept()

    def _accept(self) -> None:
        self._answer(self._typed if self._is_secret else "yes")

    def _answer(self, reply: str | None) -> None:
        asked, self._typed = self._asked, ""
        if asked:
            asked.answer(reply)
