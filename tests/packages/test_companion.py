"""The companion distribution, installed as a user would, in fresh environments outside the checkout."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import textwrap
import urllib.request
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
WHOSE = "import paddle; print(paddle.__name__, paddle.ones([2]).sum().item())"
OURS, REAL = "oarlock.paddle 2.0", "paddle 2.0"
VERSION = "import importlib.metadata as m; print(m.version('paddlepaddle'))"


class Environment:
    """A virtual environment, with nothing of this process's paths."""

    def __init__(self, folder, uv):
        self.folder, self.uv, self.bin = folder, uv, folder / "env" / "bin"
        self.variables = {
            name: x for name, x in os.environ.items() if not name.startswith(("PYTHON", "OARLOCK_RUN"))
        }
        self.variables["VIRTUAL_ENV"] = str(folder / "env")
        self.run(uv, "venv", "--seed", "--python", sys.executable, "env")

    def attempt(self, program, *arguments):
        command = [self.bin / program, *arguments]
        return subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True)

    def run(self, program, *arguments):
        result = self.attempt(program, *arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def python(self, source):
        (self.folder / "program.py").write_text(textwrap.dedent(source))
        return self.run("python", "program.py")

    def installer(self, name, action):
        if name == "uv":
            return self.uv, "pip", action
        return "pip", action, "--yes" if action == "uninstall" else "--no-compile"

    def files(self):
        paths = [*self.bin.iterdir(), *self.bin.parent.glob("lib/*/site-packages/*")]
        return {path.name for path in paths} - {"__pycache__"}


def wheel(folder, name, version, files, *metadata):
    stem = f"{name.replace('-', '_')}-{version}"
    head = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = files | {
        f"{stem}.dist-info/METADATA": "\n".join([*head, *metadata, ""]),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in [*files, record])
    with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


@pytest.fixture(scope="module")
def uv(tmp_path_factory):
    venv.create(folder := tmp_path_factory.mktemp("uv"), with_pip=True)
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", "uv"], check=True)
    return folder / "bin" / "uv"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What is installed of the working tree, committed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in "src", "companion", "examples":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for action in ["init"], ["add", "."], ["commit", "--message", "All"]:
        subprocess.run([*git, *action], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def namesakes(tmp_path_factory):
    """The installers' option for a place where another project is called oarlock."""
    folder = tmp_path_factory.mktemp("namesakes")
    for version in "0.1.0", "99":
        wheel(folder, "oarlock", version, {"namesake.py": ""})
    return f"--find-links={folder}"


@pytest.fixture(scope="module")
def installed(tmp_path_factory, uv, repository):
    environment = Environment(tmp_path_factory.mktemp("installed"), uv)
    tools = "gunicorn", "ipykernel", "pyinstaller"
    environment.run(uv, "pip", "install", repository, repository / "companion", *tools)
    return environment


@pytest.mark.parametrize("source", ["clone", "git"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_it_replaces_paddle_satisfies_others_and_leaves_nothing(
    installer, source, uv, repository, namesakes, tmp_path
):
    user, clone = Environment(tmp_path, uv), shutil.copytree(repository, tmp_path / "clone")
    install, url = [*user.installer(installer, "install"), namesakes], f"git+{clone.as_uri()}"
    user.run(
        uv, "pip", "install", "paddlepaddle==3.3.1", "setuptools", "--requirements", clone / "pyproject.toml"
    )
    assert user.python(WHOSE) == REAL
    real = {"paddle", "paddlepaddle-3.3.1.dist-info", "fleetrun", "_foo"}
    others = {name for name in user.files() if name.split(".cpython")[0].removesuffix(".so") not in real}

    both = [clone, clone / "companion"] if source == "clone" else [url, f"{url}#subdirectory=companion"]
    user.run(*install, *both)
    shutil.rmtree(clone)
    assert (user.python(WHOSE), user.python(VERSION)) == (OURS, "3.3.1+oarlock")
    (package,) = tmp_path.glob("env/lib/*/site-packages/paddle")
    assert {path.name for path in package.iterdir()} <= {"__init__.py", "__pycache__"}

    bounds = [f"Requires-Dist: paddlepaddle{bound}" for bound in ("", ">=3.0,<4", "==3.3.1", "<=3.3.1")]
    script = {
        "reader.py": f"def main(): {WHOSE}",
        "reader-1.dist-info/entry_points.txt": "[console_scripts]\nreader = reader:main",
    }
    user.run(*install, wheel(tmp_path, "reader", "1", script, *bounds))
    assert (user.run("reader"), user.run("oarlock", "run", "reader")) == (OURS, OURS)
    user.run("pip", "check")

    user.run(*user.installer(installer, "uninstall"), "paddlepaddle", "oarlock", "reader")
    assert user.files() == others


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_alone_it_takes_no_other_project_for_oarlock(installer, uv, repository, namesakes, tmp_path):
    user = Environment(tmp_path, uv)
    user.run(uv, "build", "--wheel", "--out-dir", tmp_path, repository / "companion")
    before = user.files()
    result = user.attempt(
        *user.installer(installer, "install"), "--no-index", namesakes, *tmp_path.glob("*.whl")
    )
    assert result.returncode != 0 and "oarlock==0.1.0+source" in result.stderr
    assert user.files() == before


def test_the_readmes_first_command_with_the_pip_that_python_brings(uv, repository, namesakes, tmp_path):
    user, clone = Environment(tmp_path, uv), shutil.copytree(repository, tmp_path / "clone")
    command = (clone / "README.md").read_text().partition("```sh\n")[2].partition("\n")[0]
    command = command.replace("pip install", f"pip install --no-compile {shlex.quote(namesakes)}")
    user.run(shutil.which("bash"), "-c", f". env/bin/activate && cd clone && {command}")
    assert user.run(clone / ".venv" / "bin" / "python", "-c", WHOSE) == OURS


def test_of_two_distributions_with_a_paddle_the_later_one_is_imported(uv, repository, tmp_path):
    user = Environment(tmp_path, uv)
    files = {"paddle/__init__.py": "", "paddle/nn/__init__.py": ""}
    mock = wheel(tmp_path, "paddlepaddle-gpu", "3.3.1", files)
    which = "import paddle.nn; print(paddle.nn.__name__)"
    user.run("pip", "install", mock)
    user.run(uv, "pip", "install", repository, repository / "companion")
    assert user.python(which) == "oarlock.paddle.nn"
    user.run("pip", "install", "--force-reinstall", mock)
    assert user.python(which) == "paddle.nn"

    user.run("pip", "uninstall", "--yes", "paddlepaddle-gpu", "paddlepaddle")
    user.run("pip", "install", repository / "companion")
    assert user.python(which) == "oarlock.paddle.nn"


def test_children_and_isolated_interpreters(installed):
    source = """
        import multiprocessing
        from paddle import to_tensor

        def double(x):
            return x * 2

        if __name__ == "__main__":
            for method in "fork", "spawn", "forkserver":
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(double, [to_tensor([1.0]) + 1]).item())
    """
    assert installed.python(source).split() == ["4.0"] * 3
    assert installed.run("python", "-I", "-c", WHOSE) == OURS


@pytest.mark.parametrize("launcher", [["fleetrun"], ["python", "-m", "paddle.distributed.launch"]])
def test_paddles_launcher(installed, launcher):
    (installed.folder / "rank.py").write_text(WHOSE)
    assert installed.run(*launcher, "rank.py") == OURS


def test_a_notebook_kernel(installed):
    source = f"""
        from jupyter_client.manager import run_kernel

        with run_kernel(kernel_name="python3") as kernel:
            kernel.execute_interactive({WHOSE!r}, timeout=120)
    """
    assert installed.python(source) == OURS


@pytest.mark.parametrize("options", [[], ["--preload"]])
def test_gunicorn(installed, options):
    source = """
        import paddle

        weight = paddle.ones([300, 300])
        (weight @ weight).numpy()

        def app(request, respond):
            respond("200 OK", [])
            return [f"{paddle.__name__} {(weight @ weight).max().item()}".encode()]
    """
    (installed.folder / "service.py").write_text(textwrap.dedent(source))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [installed.bin / "gunicorn", *options, "-w2", f"-bfd://{listener.fileno()}", "service:app"]
        server = subprocess.Popen(
            command, cwd=installed.folder, env=installed.variables, pass_fds=[listener.fileno()]
        )
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            assert {opener.open(address, timeout=120).read() for _ in range(4)} == {b"oarlock.paddle 300.0"}
        finally:
            server.terminate()
            server.wait()


def test_a_pyinstaller_build_trains_exports_and_serves(installed):
    source = """
        import importlib.metadata
        import paddle
        import paddle.nn.functional as F
        from paddle import inference

        model, x = paddle.nn.Conv2D(3, 4, 3), paddle.ones([2, 3, 16, 16])
        F.relu(model(x)).mean().backward()
        paddle.optimizer.Adam(parameters=model.parameters()).step()
        paddle.jit.save(model, "frozen/model", [x])
        (y,) = inference.create_predictor(inference.Config("frozen")).run([x])
        same = bool(abs(y - model(x)).max() < 1e-5)
        print(paddle.__name__, importlib.metadata.version("paddlepaddle"), same)
        try:
            x.reshape([-1]).gather(paddle.to_tensor([9999] * 9999)).numpy()
        except IndexError as error:
            print("app.py" in str(error))
    """
    (installed.folder / "app.py").write_text(textwrap.dedent(source))
    installed.run("pyinstaller", "--exclude-module", "IPython", "app.py")
    for tier in "auto", "always":
        command, bare = [installed.folder / "dist" / "app" / "app"], {"OARLOCK_COMPILE": tier}
        output = subprocess.check_output(command, cwd=installed.folder, env=bare, text=True)
        assert output == "oarlock.paddle 3.3.1+oarlock True\nTrue\n"
