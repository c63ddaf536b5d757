"""What beginners type around a kernel cell, in a real kernel."""

import pytest

OLD = "%%cuda\n__global__ void fill(int* x) { x[0] = 1; }"
NEW = "__global__ void fill(int* x) { x[0] = 2; }"
LAUNCH = "x = np.zeros(1, 'i4'); fill[1, 1](x); print(x[0])"


@pytest.mark.parametrize("above", ["# mine\n", "// mine\n\n", "  ", "#@title Fill\n  ", "# if in doubt, ask\n"])
def test_comments_may_stand_above_the_magic(notebook, above):
    notebook.ok(OLD)
    notebook.ok(f"{above}%%cuda\n{NEW}")
    assert notebook.ok(LAUNCH).stdout == "2\n"


def test_lines_above_the_magic_are_counted_and_directives_are_kept(notebook):
    assert "line 4: error" in notebook.run("\n# mine\n%%cuda\n__global__ void fill(int* x) { y = 1; }").error
    notebook.ok(f"#define TWO 7\n%%cuda\n{NEW.replace('2', 'TWO')}")
    assert notebook.ok(LAUNCH).stdout == "7\n"


@pytest.mark.parametrize("first_line", ["", "%cuda\n", "import os\n%%cuda\n"])
def test_a_kernel_taken_for_python_is_explained_and_its_old_code_stops(notebook, first_line):
    notebook.ok(OLD)
    cell = notebook.run(first_line + NEW)
    assert cell.error_name == "SyntaxError" and "%%cuda (two percent signs)" in cell.stderr
    assert notebook.run(LAUNCH).error_name == "CompileError"


def test_chevrons_in_python_are_explained(notebook):
    assert "fill[1, 4](...)" in notebook.run("fill<<<1, 4>>>(x)").stderr
    assert notebook.run("1 +* 2").stderr == ""


def test_a_python_comment_in_a_kernel_is_explained(notebook):
    assert "starts with //" in notebook.run(f"%%cuda\n# my kernel\n{NEW}").error


@pytest.mark.parametrize("edited", [NEW.replace("__global__", "__device__"), f"{NEW}\nint main() {{ oops }}"])
def test_a_cell_that_no_longer_binds_its_kernel_says_so(notebook, edited):
    notebook.ok(OLD)
    assert "`fill` still runs its earlier code" in notebook.run(f"%%cuda\n{edited}").stderr
