"""The package as a user gets it: installed into an environment outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

from tests.acceptance.command import CELERY, free_port

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
NAMES = ("broker", "dashboard", "workers")

NODES = """
import os
from amaze import remote_node

@remote_node(graph_id="my_graph", node_name="researcher")
async def researcher(state):
    return {"answer": f"{state['question']} from {os.getpid()}"}
"""

DRIVER = """
from typing import TypedDict
from langgraph.graph import START
from amaze import AmazeGraph

class State(TypedDict):
    question: str
    answer: str

builder = AmazeGraph(State, graph_id="my_graph")
builder.remote_node("researcher")
builder.add_edge(START, "researcher")
print(builder.compile().invoke({"question": "hello"})["answer"])
"""

TEST = """
import runpy

pytest_plugins = ["amaze.testing"]

def test_driver(amaze_cluster, capsys):
    worker = amaze_cluster.start_worker("nodes")
    runpy.run_path("driver.py")
    assert capsys.readouterr().out == f"hello from {worker.pid}\\n"
"""

PYPROJECT = f"""
build-system = {{ requires = ["hatchling"], build-backend = "hatchling.build" }}
project = {{ name = "shop", version = "1" }}
tool.hatch.build.targets.wheel = {{ packages = {list(NAMES)}, dev-mode-dirs = ["."] }}
"""

# setuptools makes a flat project editable with such a finder, which Python asks after sys.path.
FINDER = """
import sys
from importlib.machinery import PathFinder

class Finder:
    def find_spec(name, path, target=None):
        return PathFinder.find_spec(name, [{project!r}])

sys.meta_path.append(Finder)
"""


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True)


def copy_of_checkout(directory):
    """Unlike a clone, this holds the changes that are not committed yet."""
    ignore = shutil.ignore_patterns(".*", "__pycache__", "dist")
    return shutil.copytree(CHECKOUT, directory / "source", ignore=ignore)


def new_environment(directory):
    """Return the `bin` of an environment that borrows this one's packages, to save a download."""
    venv.create(directory / "environment", symlinks=True)
    scripts = directory / "environment" / "bin"
    # Python does not follow the .pth files in a borrowed directory, so the checkout stays hidden.
    (site_packages(scripts) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return scripts


def site_packages(scripts):
    (packages,) = scripts.parent.glob("lib/*/site-packages")
    return packages


def modules(scripts):
    return {path for path in site_packages(scripts).rglob("*") if path.suffix in (".py", ".pth")}


def pip(scripts, *arguments):
    run(scripts / "python", "-m", "pip", *arguments, cwd=scripts.parent)


def install(scripts, *requirement):
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    pip(scripts, "install", *offline, *requirement)


def write_own_packages(directory):
    """Importing one of these packages ends the process, saying that it is the project's own."""
    for name in NAMES:
        (directory / name).mkdir(parents=True)
        (directory / name / "__init__.py").write_text(f"raise SystemExit('own {name}')")
    (directory / "pyproject.toml").write_text(PYPROJECT)
    return directory


def assert_own_packages_win(scripts, start):
    for name in NAMES:
        imported = start(scripts / "python", "-c", f"import {name}")
        assert imported.one_line_error() == f"own {name}\n"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = copy_of_checkout(tmp_path_factory.mktemp("wheel"))
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    return next(source.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    source = copy_of_checkout(tmp_path_factory.mktemp("git"))
    git = ("git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org")
    run(*git, "init", cwd=source)
    run(*git, "add", ".", cwd=source)
    run(*git, "commit", "--no-verify", "--no-gpg-sign", "--message=Copy", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=["wheel", "git_url"])
def amazegraph(request):
    """What a user gives to `pip install`."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def scripts(amazegraph, tmp_path_factory):
    """The `bin` of a shared environment with AmazeGraph alone."""
    scripts = new_environment(tmp_path_factory.mktemp("shared"))
    install(scripts, amazegraph)
    return scripts


@pytest.fixture
def project(tmp_path):
    (tmp_path / "nodes.py").write_text(NODES)
    (tmp_path / "driver.py").write_text(DRIVER)
    (tmp_path / "pyproject.toml").write_text('[tool.amaze]\nnodes = ["nodes"]\n')
    return tmp_path


def test_install_takes_no_name_that_a_project_might_use(scripts):
    names = {path.name for path in site_packages(scripts).iterdir()}

    assert {name for name in names if "amaze" not in name} <= {"__pycache__", "borrowed.pth"}
    assert (site_packages(scripts) / "amaze" / "py.typed").exists()


def test_demo_runs_outside_the_checkout(scripts, start):
    assert "Report" in start(scripts / "amaze", "demo").output()


def test_demo_runs_beside_own_packages_in_the_working_directory(scripts, start, tmp_path):
    write_own_packages(tmp_path)

    assert "Report" in start(scripts / "amaze", "demo", PYTHONPATH=tmp_path).output()
    assert_own_packages_win(scripts, start)


@pytest.mark.parametrize("flags", [[], ["--editable"]], ids=["installed", "editable"])
def test_demo_runs_beside_own_packages_and_uninstalling_leaves_them_whole(
    amazegraph, flags, start, tmp_path
):
    scripts = new_environment(tmp_path)
    install(scripts, *flags, write_own_packages(tmp_path / "shop"))
    before = modules(scripts)
    install(scripts, amazegraph)

    assert "Report" in start(scripts / "amaze", "demo").output()
    assert_own_packages_win(scripts, start)

    pip(scripts, "uninstall", "--yes", "amazegraph")

    assert modules(scripts) == before
    assert_own_packages_win(scripts, start)


def test_own_packages_behind_an_editable_installs_finder_win(wheel, start, tmp_path):
    scripts, project = new_environment(tmp_path), write_own_packages(tmp_path / "shop")
    (site_packages(scripts) / "shop_finder.py").write_text(FINDER.format(project=str(project)))
    (site_packages(scripts) / "__editable__.shop-1.pth").write_text("import shop_finder")

    install(scripts, wheel)

    assert_own_packages_win(scripts, start)


def test_own_workers_folder_wins_without_an_init_file(scripts, start, tmp_path):
    (tmp_path / "workers").mkdir()
    (tmp_path / "workers" / "billing.py").write_text("print('billing')")

    assert start(scripts / "python", "-c", "import workers.billing").output() == "billing\n"


def test_dev_serves_a_projects_own_workers_package_and_both_pages(scripts, start, tmp_path):
    write_own_packages(tmp_path)
    (tmp_path / "workers" / "__init__.py").write_text(NODES)
    ports = {name: free_port() for name in ("broker", "dashboard", "flower")}
    options = [f"--{name}-port={port}" for name, port in ports.items()]

    dev = start(scripts / "amaze", "dev", "-I", "workers", "--dir=data", *options)
    dev.read_until("Serving my_graph.researcher")

    dashboard = f"http://127.0.0.1:{ports['dashboard']}"
    assert "researcher" in httpx.get(dashboard, headers={"accept": "text/html"}).text
    assert httpx.get(f"{dashboard}/static/live.js").status_code == 200
    assert httpx.get(f"http://127.0.0.1:{ports['flower']}").status_code == 200


def test_users_own_nodes_run_under_the_celery_command(scripts, project, amaze_cluster, start):
    python = scripts / "python"
    worker = start(python, CELERY, "-A", "workers", "worker", "-Q", "my_graph.researcher")

    driver = start(python, "driver.py", AMAZE_WORKER_WAIT=60)

    assert driver.output() == f"hello from {worker.process.pid}\n"


def test_users_own_tests_get_the_cluster_fixture(scripts, project, start):
    (project / "test_driver.py").write_text(TEST)

    assert "1 passed" in start(scripts / "python", "-m", "pytest").output()
