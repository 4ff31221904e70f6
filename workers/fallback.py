"""Makes `import workers` find AmazeGraph's Celery app, where the project has no `workers`.

The wheel installs this file as `_amazegraph_fallback`, and `fallback.pth` imports it at every start
of Python. So it imports nothing that Python has not loaded by then.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


class WorkersFinder:
    """The last finder that Python asks for a module.

    A folder at the end of `sys.path` would not do: it would win over a project's namespace package,
    and over an editable install that has a finder of its own, as those of setuptools have.
    """

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name != "workers":
            return None
        from importlib.util import find_spec, spec_from_file_location

        bundled = find_spec("amaze.bundled.workers")
        return bundled and spec_from_file_location(name, bundled.origin)


sys.meta_path.append(WorkersFinder())
