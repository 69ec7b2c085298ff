"""`$name` is what `name` would be in its place, or it is refused."""

import pytest

from nbfileops import FileOpsError

# Each leaves a listing in `df`. LINE stands for the magic, and CALL for it as an expression.
INNER = {
    "closure": """
def outer(folder):
    def inner():
        df = LINE
        return df
    return inner
df = outer('inner')()""",
    "two levels and nonlocal": """
def outer(folder):
    def middle():
        def inner():
            df = LINE
            return df
        return inner
    def change():
        nonlocal folder
        folder = 'inner'
    look = middle()
    change()
    return look
df = outer('wrong')()""",
    "class body": """
class Job:
    folder = 'inner'
    df = LINE
df = Job.df""",
    "method of a local class": """
def outer(folder):
    class Job:
        folder = 'wrong'
        def look(self):
            df = LINE
            return df
    return Job()
df = outer('inner').look()""",
    "comprehension": "df = [[CALL for _ in 'x'] for folder in ['inner']][0][0]",
    "lambda": "df = (lambda folder: lambda: CALL)('inner')()",
    "generator": """
def outer(folder):
    def inner():
        df = LINE
        yield df
    return inner()
df = next(outer('inner'))""",
    "async": """
def outer(folder):
    async def inner():
        df = LINE
        return df
    return inner()
df = await outer('inner')""",
    "thread": """
from concurrent.futures import ThreadPoolExecutor
def outer(folder):
    def inner():
        df = LINE
        return df
    return inner
with ThreadPoolExecutor() as pool:
    df = pool.submit(outer('inner')).result()""",
    "%time": """
def outer(folder):
    def inner():
        df = %time LINE
        return df
    return inner
df = outer('inner')()""",
}
INNER |= {wrapper: wrapper + INNER["closure"] for wrapper in ("%%time", "%%capture")}
GLOBAL = {
    "top level": "df = LINE",
    "%%time": "%%time\ndf = LINE",
    "inner function": INNER["closure"].replace("outer(folder)", "outer(other)"),
    "declared": INNER["closure"].replace("inner():", "inner():\n        global folder"),
    "method": """
class Job:
    folder = 'wrong'
    def look(self):
        df = LINE
        return df
df = Job().look()""",
}
UNBOUND = {
    "not yet": "def f():\n    LINE\n    folder = 'inner'\nf()",
    "deleted": "def f(folder):\n    del folder\n    LINE\nf('inner')",
    "outer": "def f():\n    def g():\n        LINE\n    g()\n    folder = 'inner'\nf()",
    "%time": "def f():\n    %time LINE\n    folder = 'inner'\nf()",
    "%timeit": "def f():\n    %timeit -n1 -r1 LINE\n    folder = 'inner'\nf()",
    "class in a function": "def f(folder):\n    class Job:\n        LINE\nf('inner')",
}
FORMS = ("$top$folder/", "${top + ''.join(folder for _ in 'x')}/")


def cell(code, form):
    call = f"get_ipython().run_line_magic('fbrowse', {form!r})"
    return code.replace("LINE", f"%fbrowse {form}").replace("CALL", call)


@pytest.fixture
def listed(shell, local):
    local.fill("global/global", "inner/inner", "wrong/wrong")
    shell.user_ns.update(top=local.url, folder="global")

    def run(code):
        shell.user_ns.pop("df", None)
        shell.run(code)
        return list(shell.user_ns["df"]["name"])

    return run


@pytest.mark.parametrize("case", INNER)
def test_a_nearer_variable_hides_the_global(listed, case):
    for form in FORMS:
        assert listed(cell(INNER[case], form)) == ["inner"]


@pytest.mark.parametrize("case", GLOBAL)
def test_the_global_is_taken_where_python_takes_it(listed, case):
    for form in FORMS:
        assert listed(cell(GLOBAL[case], form)) == ["global"]


@pytest.mark.parametrize("case", UNBOUND)
def test_a_local_without_a_value_does_not_fall_back_on_the_global(listed, case):
    for form in FORMS:
        with pytest.raises(FileOpsError, match="folder belongs to a function"):
            listed(cell(UNBOUND[case], form))


def test_a_function_compiled_before_the_extension_was_loaded_sees_only_globals(listed, shell):
    shell.run("%unload_ext nbfileops")
    assert listed("%load_ext nbfileops" + cell(GLOBAL["inner function"], FORMS[0])) == ["global"]
    shell.run("%unload_ext nbfileops")
    with pytest.raises(FileOpsError, match="folder may belong to an outer function"):
        listed("%load_ext nbfileops" + cell(INNER["closure"], FORMS[0]))


def test_an_inner_function_deletes_in_its_own_folder_in_a_real_kernel(kernel, local):
    local.fill("global/a", "inner/a", "inner/b")
    kernel.ok(f"""
folder = '{local.url}global'
def tidy(folder):
    def drop(name):
        %fop delete $folder/$name --yes
    return drop
tidy('{local.url}inner')('a')""")
    assert set(local.files()) == {"global/a", "inner/b"}
