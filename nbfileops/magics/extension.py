"""Adds the magics to a shell and takes them out again. Nothing heavy is imported until one runs."""

import sys
from importlib import import_module
from typing import Any

from IPython.core.completer import CompletionContext, SimpleMatcherResult, context_matcher
from IPython.core.magic import no_var_expand

from nbfileops.api.options.settings import FileOps
from nbfileops.magics.line_ends import MAGIC_LINE, NAMES, KeepLineEnd
from nbfileops.magics.scopes import MentionNames, callers_variables

_MENTION_NAMES = MentionNames()


class Magic:
    """An object rather than a function, so that its help page can be made on demand."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, line: str = "") -> Any:
        from nbfileops.magics import arguments, typos, words
        from nbfileops.magics.commands import COMMANDS

        command = COMMANDS[self.__name__]
        variables = callers_variables()
        parsed = arguments.parse(words.split(line, variables), command.options, command.name)
        if parsed.help:
            print(self.getdoc())
            return None
        typos.check_variables(parsed.words[command.name == "fop" :], variables)
        return command.call(parsed.words, parsed.options)

    def __repr__(self) -> str:
        return f"%{self.__name__}"

    def getdoc(self) -> str:
        """What `%fop?` shows."""
        from nbfileops.magics.commands import COMMANDS
        from nbfileops.magics.help import help_page

        return help_page(COMMANDS[self.__name__])

    __doc__ = property(getdoc)


def _complete(context: CompletionContext) -> SimpleMatcherResult:
    line = MAGIC_LINE.match(context.text_until_cursor)
    if line is None:
        return {"completions": []}
    from nbfileops.magics.completion import completions

    return completions(line["name"], context.text_until_cursor[line.end() :])


complete = context_matcher(identifier="nbfileops", priority=100)(_complete)


def load(shell: Any) -> None:
    for name in NAMES:
        magic: Any = Magic(name)
        shell.register_magic_function(no_var_expand(magic), "line", name)
    shell.input_transformer_manager.token_transformers.append(KeepLineEnd)
    shell.ast_transformers.append(_MENTION_NAMES)
    shell.Completer.custom_matchers.append(complete)
    settings = FileOps.instance()
    settings.update_config(shell.config)
    shell.configurables.append(settings)
    if "pandas" in sys.modules:  # Otherwise `df.files` comes with the first command.
        import_module("nbfileops.api.analysis.accessor")


def unload(shell: Any) -> None:
    for name in NAMES:
        del shell.magics_manager.magics["line"][name]
    shell.input_transformer_manager.token_transformers.remove(KeepLineEnd)
    shell.ast_transformers.remove(_MENTION_NAMES)
    shell.Completer.custom_matchers.remove(complete)
    shell.configurables[:] = [each for each in shell.configurables if not isinstance(each, FileOps)]
    if jobs := sys.modules.get("nbfileops.api.commands.list_jobs"):
        jobs.cancel_all()
