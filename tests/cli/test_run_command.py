import os
import shutil
import signal
import subprocess
import sys
import textwrap
import venv

import pytest


@pytest.fixture
def launch(tmp_path):
    def launch(*arguments, files=(), prefix=("-m", "oarlock", "run"), **environment):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        return subprocess.run(
            [sys.executable, *prefix, *arguments],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )

    return launch


@pytest.mark.parametrize("program", [["app/main.py"], ["-m", "app.main"]])
@pytest.mark.parametrize(
    "ending", ["pass", "sys.exit(7)", "raise KeyError(1)", "os.kill(os.getpid(), signal.SIGTERM)"]
)
def test_a_program_runs_as_under_plain_python(launch, program, ending):
    source = f"import os, signal, sys\nprint(__name__, __file__, sys.argv, sys.path, flush=True)\n{ending}"
    arguments = [*program, "--device", "x", "--help", "--", "-m", ""]
    ours, plain = launch(*arguments, files={"app/main.py": source}), launch(*arguments, prefix=())
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)
    assert ours.returncode in (0, 7, 1, -signal.SIGTERM)
    assert "'--help', '--'" in ours.stdout


SHOW = (
    "import sys; f = sys.flags; print(__name__, sys.argv[1:], sys.warnoptions, sys._xoptions, f.optimize,"
    " f.dont_write_bytecode, f.no_user_site, sys.path)"
)


@pytest.mark.parametrize("own", [[], ["-n1"]])
@pytest.mark.parametrize(
    "words",
    [
        ["-u", "-c", SHOW],
        ["-BOOc" + SHOW],
        ["-Wignore", "-X", "utf8", "-sm", "nice"],
        ["-mnice"],
        ["-P", "-W", "error", "--", "nice.py"],
    ],
)
def test_pythons_flags_mean_what_they_do_to_python(launch, own, words):
    words = [*words, "-n", "3", "--", "-c"]
    ours, plain = launch(*own, *words, files={"nice.py": SHOW}), launch(*words, prefix=())
    assert (ours.stdout, ours.stderr) == (plain.stdout, "")
    assert "['-n', '3', '--', '-c']" in ours.stdout


def test_our_options_may_follow_pythons(launch):
    code = "import os, paddle; print(os.environ['OARLOCK_DEVICE'], paddle.__name__, __debug__)"
    assert launch("-X", "utf8", "--device", "reference", "-O", "-c", code).stdout == (
        "reference oarlock.paddle False\n"
    )


@pytest.mark.parametrize(("flag", "beside"), [("-E", "True"), ("-I", "False")])
def test_an_isolated_program_still_has_oarlock(launch, flag, beside):
    code = "from importlib.util import find_spec as f; print(f('far'), bool(f('near')), f('paddle').origin)"
    files = {"elsewhere/far.py": "", "near.py": ""}
    path = os.pathsep.join(["elsewhere", os.environ.get("PYTHONPATH", "elsewhere")])
    far, near, origin = launch(flag, "-c", code, files=files, PYTHONPATH=path).stdout.split(maxsplit=2)
    assert (far, near) == ("None", beside) and os.path.join("oarlock", "paddle") in origin


@pytest.mark.parametrize("head", ["#!/any/bin/python3", "#!/bin/sh\n'''exec' /a/long/path\n' '''"])
def test_a_console_script_is_found_before_a_folder_and_after_a_file(launch, tmp_path, head):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "reader").write_text(
        f"{head}\nimport paddle, sys; print(paddle.__name__, sys.argv[1:])"
    )
    (tmp_path / "bin" / "reader").chmod(0o755)
    path, folder = str(tmp_path / "bin"), {"reader/__main__.py": "print('folder')"}
    assert launch("-u", "reader", "-i", files=folder, PATH=path).stdout == "oarlock.paddle ['-i']\n"
    assert launch("./reader", PATH=path).stdout == "folder\n"
    shutil.rmtree(tmp_path / "reader")
    assert launch("reader", files={"reader": "print('file')"}, PATH=path).stdout == "file\n"


def test_options_straight_after_a_module_are_the_modules(launch):
    result = launch("-m", "show", "--explain", "--help", files={"show.py": "import sys; print(sys.argv[1:])"})
    assert (result.stdout, result.stderr) == ("['--explain', '--help']\n", "")


def test_children_inherit_within_the_environment_only(launch, tmp_path):
    venv.create(tmp_path / "other")
    source = """
        import multiprocessing, subprocess, sys

        def show():
            import paddle
            print(paddle.__name__, flush=True)

        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=show)
            child.start()
            child.join()
            for python in (sys.executable, "other/bin/python"):
                subprocess.run([python, "-c", "import paddle; print(paddle.__name__)"])
    """
    result = launch("main.py", files={"main.py": source, "real/paddle.py": ""}, PYTHONPATH="real")
    assert (result.stdout.split(), result.stderr) == (["oarlock.paddle", "oarlock.paddle", "paddle"], "")


def test_an_existing_sitecustomize_still_runs(launch):
    files = {
        "site/sitecustomize.py": "mark = 5",
        "main.py": "import sitecustomize; print(sitecustomize.mark)",
    }
    files["site/sitecustomize.py"] += "; print('first')"
    files["main.py"] = "print('then'); " + files["main.py"]
    assert launch("main.py", files=files, PYTHONPATH="site").stdout.split()[-3:] == ["first", "then", "5"]


def test_device_and_explain(launch):
    source = """
        import os, paddle
        print(os.environ["OARLOCK_DEVICE"], paddle.tanh(paddle.zeros([2])).numpy())
    """
    result = launch("--device", "reference", "--explain", "main.py", files={"main.py": source})
    assert result.stdout == "reference [0. 0.]\n"
    assert "total ms" in result.stderr and "tanh" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "SCRIPT"),
        (["-m"], "module"),
        (["-u", "-c"], "code"),
        (["-X"], "value"),
        (["-S", "main.py"], "-S"),
        (["-uz", "main.py"], "-uz"),
        (["sh"], "Python"),
        (["-n", "1", "-"], "standard"),
        (["absent.py"], "absent.py"),
        (["--fast", "main.py"], "--fast"),
        (["--device", "sextant", "main.py"], "sextant"),
    ],
)
def test_wrong_usage_exits_with_2(launch, arguments, cause):
    result = launch(*arguments, files={"main.py": ""})
    assert result.returncode == 2
    assert cause in result.stderr


def test_version(launch):
    from importlib.metadata import version

    assert launch("--version", prefix=("-m", "oarlock")).stdout == f"oarlock {version('oarlock')}\n"
